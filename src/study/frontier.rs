//! The cases that have reached rare basic blocks. A search varies those more often, since untried code lies beside them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use super::coverage::Blocks;
use crate::native::CodeAddress;

/// A block of the change is worth this many others that are as rare.
const CHANGED_WEIGHT: f64 = 20.0;

pub struct Frontier<Case> {
    changed: Blocks,
    /// For each block, how many cases have reached it, and the last of them.
    visits: BTreeMap<CodeAddress, (u64, Arc<Case>)>,
}

/// A frontier at one moment.
pub struct Pioneers<'a, Case> {
    cases: Vec<&'a Case>,
    weights: WeightedIndex<f64>,
}

impl<Case: Clone> Frontier<Case> {
    pub fn new(changed: Blocks) -> Self {
        Self { changed, visits: BTreeMap::new() }
    }

    pub fn note(&mut self, case: &Case, mut reached: Vec<CodeAddress>) {
        reached.sort_unstable();
        reached.dedup();
        let mut shared = None;
        for block in reached {
            let case = shared.get_or_insert_with(|| Arc::new(case.clone())).clone();
            let visits = self.visits.get(&block).map_or(0, |(visits, _)| *visits);
            self.visits.insert(block, (visits + 1, case));
        }
    }

    pub fn reached(&self) -> Blocks {
        self.visits.keys().copied().collect()
    }

    /// There are none unless the policy counts its blocks.
    pub fn pioneers(&self) -> Option<Pioneers<'_, Case>> {
        let worth = |block| if self.changed.contains(block) { CHANGED_WEIGHT } else { 1.0 };
        let weights = self.visits.iter().map(|(block, (visits, _))| worth(block) / *visits as f64);
        let cases = self.visits.values().map(|(_, case)| &**case).collect();
        Some(Pioneers { cases, weights: WeightedIndex::new(weights).ok()? })
    }
}

impl<'a, Case> Pioneers<'a, Case> {
    pub fn draw(&self, random: &mut impl Rng) -> &'a Case {
        self.cases[self.weights.sample(random)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    #[test]
    fn a_rare_block_is_preferred_and_a_changed_one_above_all() {
        let [common, rare, changed] = [4, 8, 12].map(CodeAddress);
        let mut frontier = Frontier::new([changed].into());
        assert!(frontier.pioneers().is_none());
        frontier.note(&"rare", vec![common, rare, rare]);
        frontier.note(&"changed", vec![common, changed]);
        (0..8).for_each(|_| frontier.note(&"common", vec![common]));
        let (pioneers, mut random) = (frontier.pioneers().unwrap(), Seed(1).whole_generator(0));
        let drawn: Vec<&str> = (0..21_100).map(|_| *pioneers.draw(&mut random)).collect();
        for (case, expected) in [("common", 100.0), ("rare", 1000.0), ("changed", 20_000.0)] {
            let count = drawn.iter().filter(|own| **own == case).count() as f64;
            assert!((count / expected - 1.0).abs() < 0.3, "{case}: {count}");
        }
    }
}
