//! The genomes that a hunt breeds. Each stands for one choice of every trait.

use super::traits::Traits;
use crate::base::random::Seed;
use crate::scenario::Scenario;

/// For each trait, the number of the chosen option.
pub type Genome = Vec<usize>;

pub struct Space {
    /// How many options each trait has.
    options: Vec<usize>,
}

impl Space {
    pub fn new() -> Self {
        let mut options = Vec::new();
        Traits::choose(&mut |count| {
            options.push(count);
            0
        });
        Self { options }
    }

    pub fn random(&self, seed: Seed) -> Genome {
        (0..).zip(&self.options).map(|(n, count)| seed.below(n, *count as u64) as usize).collect()
    }

    /// Draws about three traits anew.
    pub fn mutate(&self, genome: &Genome, seed: Seed) -> Genome {
        let (other, probability) = (self.random(seed.nth(0)), 3.0 / genome.len() as f64);
        (0..genome.len()).map(|n| if seed.unit(1 + n as u64) < probability { other[n] } else { genome[n] }).collect()
    }

    /// The scenario that a genome stands for.
    pub fn case(&self, genome: &Genome) -> Scenario {
        let mut genes = genome.iter().copied();
        Traits::choose(&mut |_| genes.next().unwrap_or(0)).case()
    }
}
