//! A seeded search for the case in which a policy does worst against a baseline: random cases, then mutations of the
//! worst so far, then shrinking.

mod label;
pub(super) mod space;
mod traits;

pub use label::label;

use std::collections::HashSet;

use super::experiment::{self, Experiment, Side};
use super::statistics::ratio;
use crate::base::error::{Error, Result};
use crate::base::parallel::try_each;
use crate::base::random::Seed;
use crate::scenario::{Point, Scenario};
use crate::store::Measured;
use space::{Genome, Space};

const GENERATION: usize = 50;
const PARENTS: usize = 12;
const FINALISTS: usize = 6;
/// The finalists are often variants of one case. While all are lucky the next ones are tried, this many times in all.
const HEATS: usize = 8;
const OTHER_SEEDS: u64 = 9;
/// Shrinking accepts a simpler case if it keeps this share of the loss, measured as a logarithm.
const KEEP: f64 = 0.9;

pub struct Effort {
    pub cases: usize,
    pub seed: u64,
    /// A loss of this many reads for each query is not counted.
    pub allowed_reads: f64,
}

impl Effort {
    pub const SHORT: Self = Self { cases: 400, seed: 1, allowed_reads: 0.0 };
}

pub struct WorstCase {
    pub case: Scenario,
    pub point: Point,
    pub policy: Measured,
    pub baseline: Measured,
    pub ratio: f64,
    /// The policy's time over the baseline's, after the allowed reads are taken off.
    pub score: f64,
    /// The score under other seeds, in ascending order.
    pub other_scores: Vec<f64>,
    genome: Genome,
}

impl WorstCase {
    pub fn typical_score(&self) -> f64 {
        self.other_scores[self.other_scores.len() / 2]
    }

    /// The loss that can be relied on: the score, or a typical seed's if that is less. None if it was luck.
    pub fn holding_loss(&self) -> Option<f64> {
        (!self.is_lucky()).then(|| self.score.min(self.typical_score()))
    }

    /// True if less than half of the loss remains under a typical seed.
    pub fn is_lucky(&self) -> bool {
        self.score > 1.02 && self.typical_score() - 1.0 < 0.5 * (self.score - 1.0)
    }
}

struct Search<'a> {
    experiment: &'a Experiment,
    effort: &'a Effort,
    space: Space,
}

/// `progress` is called after each case.
pub fn hunt(experiment: &Experiment, effort: &Effort, progress: &(dyn Fn() + Sync)) -> Result<WorstCase> {
    hunt_near(&[], experiment, effort, progress)
}

/// The same, beginning with cases that were found against similar policies.
pub fn hunt_near(
    earlier: &[&WorstCase],
    experiment: &Experiment,
    effort: &Effort,
    progress: &(dyn Fn() + Sync),
) -> Result<WorstCase> {
    let search = Search { experiment, effort, space: Space::new() };
    let ranked = search.search(earlier, progress)?;
    // A loss that other seeds confirm is worth more than a larger one that they do not.
    let mut finalists: Vec<WorstCase> = Vec::new();
    for heat in ranked.chunks(FINALISTS).take(HEATS) {
        finalists.extend(try_each(heat.len(), |n| search.examine(&heat[n].1))?);
        if !finalists.iter().all(WorstCase::is_lucky) {
            break;
        }
    }
    let confirmed = |n: &usize| finalists[*n].holding_loss().unwrap_or(1.0);
    let worst = (0..finalists.len()).rev().max_by(|a, b| confirmed(a).total_cmp(&confirmed(b))).unwrap_or(0);
    search.simplest(&finalists[worst])
}

impl Search<'_> {
    fn scenario(&self, genome: &Genome) -> Result<Scenario> {
        self.experiment.case(&self.space.case(genome))
    }

    /// Returns `None` if the genome's options do not make a valid scenario.
    fn point(&self, genome: &Genome) -> Option<Point> {
        self.scenario(genome).and_then(|case| self.experiment.point(&case)).ok()
    }

    fn simulate(&self, genome: &Genome, point: &Point, repeat: u64) -> Result<(f64, [Measured; 2])> {
        let measured = self
            .experiment
            .measure(point, &Side::COMPARED, repeat)
            .or_else(|error| Err(self.experiment.blame(&self.scenario(genome)?, repeat, error)))?;
        let [policy, baseline] = Side::COMPARED.map(|side| side.of(&measured).clone());
        let allowance = self.effort.allowed_reads * experiment::one_read_ms(point);
        Ok((ratio(policy.metrics.elapsed_ms - allowance, baseline.metrics.elapsed_ms), [policy, baseline]))
    }

    fn score(&self, genome: &Genome, repeat: u64) -> Result<f64> {
        self.point(genome).map_or(Ok(0.0), |point| Ok(self.simulate(genome, &point, repeat)?.0))
    }

    /// Every distinct case that was tried, the worst first.
    fn search(&self, earlier: &[&WorstCase], progress: &(dyn Fn() + Sync)) -> Result<Vec<(f64, Genome)>> {
        let (seed, cases) = (Seed(self.effort.seed).named("hunt"), self.effort.cases);
        let (mut ranked, mut seen): (Vec<(f64, Genome)>, _) = (Vec::new(), HashSet::new());
        for first in (0..cases).step_by(GENERATION) {
            // Cases with exactly the same score differ only in options that have no effect, so one of them is enough.
            let mut parents: Vec<&(f64, Genome)> = ranked.iter().collect();
            parents.dedup_by(|a, b| a.0 == b.0);
            let breed = |n: usize| match seed.nth(n as u64) {
                _ if n < earlier.len() => earlier[n].genome.clone(),
                seed if n % 2 == 1 && 2 * first < cases && !earlier.is_empty() => {
                    self.space.mutate(&earlier[n / 2 % earlier.len()].genome, seed)
                }
                seed if 2 * first < cases || n.is_multiple_of(5) => self.space.random(seed),
                seed => self
                    .space
                    .mutate(&parents[seed.below(0, parents.len().min(PARENTS) as u64) as usize].1, seed.nth(1)),
            };
            let offspring = (first..cases.min(first + GENERATION)).map(breed).inspect(|_| progress());
            let offspring: Vec<Genome> =
                offspring.filter(|genome| seen.insert(self.space.case(genome).to_toml())).collect();
            // A case must show its loss under a second seed to become a parent. Otherwise the search would select for
            // lucky draws.
            let bar = parents.get(PARENTS - 1).map_or(0.0, |(score, _)| *score);
            let score = |n: usize| match self.score(&offspring[n], 0)? {
                score if score > bar => Ok(score.min(self.score(&offspring[n], 1)?)),
                score => Ok(score),
            };
            ranked.extend(try_each(offspring.len(), score)?.into_iter().zip(offspring));
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            ranked.truncate(50 * PARENTS);
        }
        ranked.retain(|(score, _)| *score > 0.0);
        if ranked.is_empty() { Err(Error::new("no case was valid; try more --cases")) } else { Ok(ranked) }
    }

    fn examine(&self, genome: &Genome) -> Result<WorstCase> {
        let point = self.point(genome).ok_or_else(|| Error::new("the case is not a valid scenario"))?;
        let (score, [policy, baseline]) = self.simulate(genome, &point, 0)?;
        let mut other_scores = try_each(OTHER_SEEDS as usize, |n| self.score(genome, 1 + n as u64))?;
        other_scores.sort_by(f64::total_cmp);
        let ratio = ratio(policy.metrics.elapsed_ms, baseline.metrics.elapsed_ms);
        Ok(WorstCase {
            case: self.scenario(genome)?,
            point,
            policy,
            baseline,
            ratio,
            score,
            other_scores,
            genome: genome.clone(),
        })
    }

    /// A small case depends more on its seed. Trying all seeds at each step of shrinking is slow, so that is done only
    /// if a loss that held has become a lucky one.
    fn simplest(&self, found: &WorstCase) -> Result<WorstCase> {
        let shrunk = self.examine(&self.shrink(found, |_| Ok(true))?)?;
        if found.is_lucky() || !shrunk.is_lucky() {
            return Ok(shrunk);
        }
        self.examine(&self.shrink(found, |trial| Ok(!self.examine(trial)?.is_lucky()))?)
    }

    /// Gives each trait the simplest option that keeps the loss, under this seed and another, and that `holds` accepts.
    fn shrink(&self, found: &WorstCase, holds: impl Fn(&Genome) -> Result<bool>) -> Result<Genome> {
        let mut genome = found.genome.clone();
        let floor = |score: f64| if score > 1.0 { libm::pow(score, KEEP) } else { 0.999 * score };
        let floors = [floor(found.score), floor(self.score(&genome, 1)?.min(found.typical_score()))];
        for n in (0..genome.len()).rev() {
            // Try every smaller value of the first trait, the size, but only the two simplest of any other.
            for simpler in 0..genome[n].min(if n == 0 { usize::MAX } else { 2 }) {
                let mut trial = genome.clone();
                trial[n] = simpler;
                if self.score(&trial, 0)? >= floors[0] && self.score(&trial, 1)? >= floors[1] && holds(&trial)? {
                    genome = trial;
                    break;
                }
            }
        }
        Ok(genome)
    }
}
