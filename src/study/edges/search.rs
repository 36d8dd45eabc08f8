//! The search for the places at which an outcome sets in, along a row of numbered positions.
//!
//! Near an edge the outcome depends on the seed. Each seed is taken to cross once, so a seed that is past the edge at
//! one position is not run further on, and one that is short of it is not run further back. That spares most runs.

use std::ops::RangeInclusive;

use crate::base::error::Result;
use crate::base::parallel::try_each;

/// The first look runs this many seeds, at this many positions.
pub const FIRST_SEEDS: u64 = 3;
const FIRST_POSITIONS: usize = 12;

/// Whether a position has the outcome under a seed. `None` if the run cannot tell. It is asked again and again, so it
/// should remember its runs.
pub type Outcome<'a> = &'a (dyn Fn(usize, u64) -> Result<Option<bool>> + Sync);

/// The side of an edge that has the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    Above,
    Below,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub past: Past,
    /// The first position, on the way to that side, at which half of the seeds have the outcome.
    pub at: usize,
    /// The stretch in which between a tenth and nine tenths have it.
    pub low: usize,
    pub high: usize,
    /// The positions that belong to this edge and to no other.
    pub within: RangeInclusive<usize>,
}

pub struct Edges {
    /// In ascending order.
    pub edges: Vec<Edge>,
    /// If there is no edge, the outcome that holds all along. `None` if no position could tell.
    pub throughout: Option<bool>,
}

/// The positions of the first look.
pub fn first_positions(positions: usize) -> Vec<usize> {
    let mut spread: Vec<usize> = (0..FIRST_POSITIONS).map(|n| n * (positions - 1) / (FIRST_POSITIONS - 1)).collect();
    spread.dedup();
    spread
}

/// Finds each edge that lies between two positions of the first look with different outcomes.
pub fn find(positions: usize, seeds: u64, outcome: Outcome) -> Result<Edges> {
    let first = first_positions(positions);
    let by_majority = |n: usize| {
        let answers = try_each(FIRST_SEEDS as usize, |seed| outcome(first[n], seed as u64))?;
        let count = |answer| answers.iter().filter(|given| **given == answer).count();
        Ok((2 * count(None) < answers.len()).then(|| (first[n], count(Some(true)) > count(Some(false)))))
    };
    let looks: Vec<(usize, bool)> = try_each(first.len(), by_majority)?.into_iter().flatten().collect();
    let stretches: Vec<&[(usize, bool)]> = looks.chunk_by(|a, b| a.1 == b.1).collect();
    let ends = |stretch: usize| (stretches[stretch][0].0, stretches[stretch][stretches[stretch].len() - 1].0);
    let mut edges: Vec<Edge> = Vec::new();
    for upper in 1..stretches.len() {
        let ((lowest, below), (above, highest)) = (ends(upper - 1), ends(upper));
        // A stretch between two edges is shared out between them.
        let start = if upper == 1 { lowest } else { lowest.midpoint(below) };
        let end = if upper == stretches.len() - 1 { highest } else { above.midpoint(highest) };
        let past = if stretches[upper][0].1 { Past::Above } else { Past::Below };
        let guess = Tally::new(below..=above, past, FIRST_SEEDS, outcome).half(below.midpoint(above))?;
        edges.extend(Tally::new(start..=end, past, seeds, outcome).edge(guess.unwrap_or(above))?);
    }
    let has_outcome = 2 * looks.iter().filter(|(_, has_outcome)| *has_outcome).count() > looks.len();
    Ok(Edges { throughout: (edges.is_empty() && !looks.is_empty()).then_some(has_outcome), edges })
}

/// What is known of where each seed crosses one edge. Steps count from the near end of a stretch towards the outcome.
pub struct Tally<'a> {
    within: RangeInclusive<usize>,
    past: Past,
    outcome: Outcome<'a>,
    /// For each seed, the least and the most that its first step past the edge can be. The number of steps means never.
    crossings: Vec<(usize, usize)>,
}

impl<'a> Tally<'a> {
    pub fn new(within: RangeInclusive<usize>, past: Past, seeds: u64, outcome: Outcome<'a>) -> Self {
        let steps = within.end() + 1 - within.start();
        Self { within, past, outcome, crossings: vec![(0, steps); seeds as usize] }
    }

    fn steps(&self) -> usize {
        self.within.end() + 1 - self.within.start()
    }

    fn position_of(&self, step: usize) -> usize {
        if self.past == Past::Above { self.within.start() + step } else { self.within.end() - step }
    }

    /// The first position at which half of the seeds have the outcome, if there is one. The search begins at `guess`.
    pub fn half(&mut self, guess: usize) -> Result<Option<usize>> {
        let step = self.first_step_with(0.5, guess.abs_diff(self.position_of(0)))?;
        Ok((step < self.steps()).then(|| self.position_of(step)))
    }

    /// There is none unless the share of seeds passes a half within the stretch.
    fn edge(mut self, guess: usize) -> Result<Option<Edge>> {
        let Some(at) = self.half(guess)?.filter(|at| *at != self.position_of(0)) else { return Ok(None) };
        let middle = at.abs_diff(self.position_of(0));
        let tenth = self.first_step_with(0.1, middle)?;
        let nine_tenths = self.first_step_with(0.9, middle)?.min(self.steps() - 1);
        let [near, far] = [tenth, nine_tenths].map(|step| self.position_of(step));
        Ok(Some(Edge { past: self.past, at, low: near.min(far), high: near.max(far), within: self.within }))
    }

    /// A bisection that keeps near `guess` at first, and reaches further each time.
    fn first_step_with(&mut self, share: f64, guess: usize) -> Result<usize> {
        let rank = (share * self.crossings.len() as f64).ceil() as usize - 1;
        let mut reach = 0;
        loop {
            let (mut least, mut most): (Vec<usize>, Vec<usize>) = self.crossings.iter().copied().unzip();
            let (least, most) = (*least.select_nth_unstable(rank).1, *most.select_nth_unstable(rank).1);
            if least == most {
                return Ok(least);
            }
            let near_guess = least.midpoint(most).clamp(guess.saturating_sub(reach), guess + reach);
            self.run_undecided(near_guess.clamp(least, most - 1))?;
            reach = (3 * reach).max(self.steps().div_ceil(40));
        }
    }

    fn run_undecided(&mut self, step: usize) -> Result<()> {
        let is_undecided = |seed: &usize| (self.crossings[*seed].0..self.crossings[*seed].1).contains(&step);
        let seeds: Vec<usize> = (0..self.crossings.len()).filter(is_undecided).collect();
        let (position, outcome) = (self.position_of(step), self.outcome);
        for (seed, answer) in seeds.iter().zip(try_each(seeds.len(), |n| outcome(position, seeds[n] as u64))?) {
            match answer {
                Some(true) => self.crossings[*seed].1 = step,
                Some(false) | None => self.crossings[*seed].0 = step + 1,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    #[test]
    fn the_edges_are_the_quantiles_of_the_seeds_own_crossings() {
        for trial in 0..50 {
            let draw = |purpose: &str, from: usize, seed| from + Seed(trial).named(purpose).below(seed, 30) as usize;
            let (begins, ends) = (|seed| draw("begins", 40, seed), |seed| draw("ends", 180, seed));
            let outcome = |position, seed| Ok(Some((begins(seed)..=ends(seed)).contains(&position)));
            let (mut all_begin, mut all_end): (Vec<usize>, Vec<usize>) =
                (0..20).map(|seed| (begins(seed), ends(seed))).unzip();
            all_begin.sort_unstable();
            all_end.sort_unstable();
            let found = find(256, 20, &outcome).unwrap().edges;
            let found: Vec<_> = found.iter().map(|edge| (edge.past, edge.low, edge.at, edge.high)).collect();
            let rising = (Past::Above, all_begin[1], all_begin[9], all_begin[17]);
            assert_eq!(found, [rising, (Past::Below, all_end[2], all_end[10], all_end[18])]);
        }
    }

    #[test]
    fn an_outcome_of_a_few_seeds_is_no_edge() {
        let found = find(100, 20, &|position, seed| Ok(Some(position > 50 && seed < 4))).unwrap();
        assert_eq!((found.edges, found.throughout), (Vec::new(), Some(false)));
    }
}
