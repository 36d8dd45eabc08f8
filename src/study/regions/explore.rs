//! The broad part of the search. It keeps the best case of each kind and breeds from all of those, as the MAP-Elites
//! method does (Mouret and Clune, 2015), so that one large effect does not crowd the others out.

use std::collections::{BTreeMap, HashSet};

use rand::{Rng, RngExt};

use super::breed::Breeder;
use super::conditions::Conditions;
use super::knobs::plain_case;
use super::survey::Survey;
use super::trial::{Bench, QueryKind, Sign, Symptom, Trial};
use super::{CASE_COST, DISCARDED_COST};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::base::random::Seed;
use crate::scenario::Scenario;
use crate::study::frontier::Frontier;
use crate::workload::cache::CacheState;
use crate::workload::layout::Layout;

/// The survey may take this share of the budget.
const SURVEYED: f64 = 0.75;
/// After it, this share of the cases is random, and the others are bred.
const RANDOM: f64 = 0.25;
/// If the policy counts its basic blocks, this share varies a case that has reached a rare one, also during the survey.
const PIONEERING: f64 = 0.2;
/// A smaller difference, as a logarithm, is not worth further seeds.
const LEAST_SIZE: f64 = 0.02;

/// Nor is one under this share of the largest so far. Its case is kept only to be bred from.
const MINOR: f64 = 0.6;

/// A kind of case. Each has room for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Niche {
    sign: Sign,
    conditions: Conditions,
    query: QueryKind,
    symptom: Symptom,
    layout: Option<&'static str>,
    is_cold: bool,
    is_in_kernel: bool,
}

impl Niche {
    fn of(trial: &Trial, sign: Sign) -> Self {
        let scan = trial.case.last_scan();
        Self {
            sign,
            conditions: trial.conditions,
            query: QueryKind::of(&trial.case),
            symptom: trial.symptom,
            layout: scan.layout().map(Layout::word),
            is_cold: scan.cache.heap == CacheState::Cold,
            is_in_kernel: trial.is_in_kernel(),
        }
    }
}

pub struct Archive {
    frontier: Frontier<Scenario>,
    best: BTreeMap<Niche, Trial>,
    tried: HashSet<u64>,
    /// The case with the largest ratio, however small that is.
    pub worst: Option<Trial>,
    /// Of the cases that were valid.
    pub runs: u64,
    spent: u64,
}

impl Archive {
    /// The largest first.
    pub fn ranked(&self, sign: Sign, is_wanted: impl Fn(Conditions) -> bool) -> Vec<&Trial> {
        let of_kind = self.best.iter().filter(|(niche, _)| niche.sign == sign && is_wanted(niche.conditions));
        let mut ranked: Vec<&Trial> = of_kind.map(|(_, trial)| trial).collect();
        ranked.sort_by(|a, b| b.size(sign).total_cmp(&a.size(sign)));
        ranked
    }

    fn bar(&self, niche: &Niche) -> f64 {
        self.best.get(niche).map_or(LEAST_SIZE, |trial| trial.size(niche.sign))
    }

    /// Runs the cases that are new, and keeps each that is the best of its kind.
    fn admit(&mut self, bench: &Bench, mut cases: Vec<Scenario>) -> Result<()> {
        self.spent += DISCARDED_COST * cases.len() as u64;
        cases.retain(|case| self.tried.insert(Trial::identity(case)));
        let largest = BTreeMap::from(AIMS.map(|(sign, conditions, _)| {
            let ranked = self.ranked(sign, |own| own <= conditions);
            ((sign, conditions), ranked.first().map_or(0.0, |trial| trial.size(sign)))
        }));
        let run = |n: usize| {
            let Some(mut trial) = bench.prepare(&cases[n]) else { return Ok(None) };
            bench.run_next(&mut trial)?;
            let niche = Niche::of(&trial, if trial.size(Sign::Loss) >= 0.0 { Sign::Loss } else { Sign::Win });
            let (size, bar) = (trial.size(niche.sign), self.bar(&niche));
            let is_minor = size < MINOR * largest.get(&(niche.sign, niche.conditions)).unwrap_or(&0.0);
            let is_better = if is_minor { size > bar } else { bench.beats(&mut trial, niche.sign, bar)? };
            Ok(Some((trial, is_better.then_some(niche))))
        };
        for (mut trial, niche) in try_each(cases.len(), run)?.into_iter().flatten() {
            self.frontier.note(&trial.case, std::mem::take(&mut trial.reached));
            self.runs += 1;
            self.spent += trial.cost;
            if self.worst.as_ref().is_none_or(|worst| trial.size(Sign::Loss) > worst.size(Sign::Loss)) {
                self.worst = Some(trial.clone());
            }
            if let Some(niche) = niche.filter(|niche| trial.size(niche.sign) > self.bar(niche)) {
                self.best.insert(niche, trial);
            }
        }
        Ok(())
    }
}

/// Spends as much as `cases` of average cost would take, and tells `progress` of those. `starts` are tried first.
pub fn explore(
    bench: &Bench,
    starts: Vec<Scenario>,
    cases: u64,
    seed: Seed,
    progress: &dyn Fn(u64),
) -> Result<Archive> {
    let budget = cases * CASE_COST;
    let (given, generation_size) = (&bench.experiment.bare, bench.reach.generation as usize);
    let plain = bench.experiment.with_worker_pool(if given.statement.is_some() { given.clone() } else { plain_case() });
    let frontier = Frontier::new(bench.experiment.coverage.changed_blocks());
    let mut archive =
        Archive { frontier, best: BTreeMap::new(), tried: HashSet::new(), worst: None, runs: 0, spent: 0 };
    archive.admit(bench, starts)?;
    archive.spent = 0;
    let (survey, mut surveyed) = (Survey::new(seed.named("survey")), 0);
    for generation in (0..).map(|number| seed.nth(number)) {
        let before = archive.spent;
        // The survey's tables are too large to build.
        let is_surveying = (before as f64) < SURVEYED * budget as f64 && bench.reach.real_size.is_none();
        let (parents, pioneers) = (Parents::of(&archive), archive.frontier.pioneers());
        let ordinary =
            generation_size - if pioneers.is_some() { (PIONEERING * generation_size as f64) as usize } else { 0 };
        let offspring = |number: usize| {
            let mut random = generation.whole_generator(number as u64);
            if let Some(pioneer) =
                pioneers.as_ref().filter(|_| number >= ordinary).map(|pioneers| pioneers.draw(&mut random))
            {
                return Ok(Breeder { random, conditions: Conditions::of(pioneer, given), given }.mutate(pioneer));
            } else if is_surveying && let Some(case) = survey.case(surveyed + number, &plain) {
                return Ok(case);
            }
            let (sign, conditions) = draw_aim(&mut random);
            let chosen = [0, 1].map(|_| parents.draw(&mut random, sign, conditions));
            let (is_random, is_crossed) = (random.random_bool(RANDOM), random.random_bool(0.2));
            let mut breeder = Breeder { random, conditions, given };
            Ok(match chosen {
                [Some(parent), Some(other)] if !is_random && is_crossed => breeder.cross(parent, other),
                [Some(parent), _] if !is_random => breeder.mutate(parent),
                _ => breeder.random_case(&plain),
            })
        };
        archive.admit(bench, try_each(generation_size, offspring)?)?;
        surveyed += ordinary;
        progress(archive.spent.min(budget) / CASE_COST - before / CASE_COST);
        if archive.spent >= budget {
            break;
        }
    }
    Ok(archive)
}

/// Losses under ordinary conditions decide a review, so they get most of the breeding, on top of the whole survey.
const AIMS: [(Sign, Conditions, f64); 6] = [
    (Sign::Loss, Conditions::Default, 0.3),
    (Sign::Loss, Conditions::Tuned, 0.25),
    (Sign::Loss, Conditions::Contrived, 0.2),
    (Sign::Win, Conditions::Default, 0.12),
    (Sign::Win, Conditions::Tuned, 0.09),
    (Sign::Win, Conditions::Contrived, 0.04),
];

fn draw_aim(random: &mut impl Rng) -> (Sign, Conditions) {
    let mut left: f64 = random.random();
    let drawn = AIMS.into_iter().find(|(.., share)| {
        left -= share;
        left < 0.0
    });
    drawn.map_or((Sign::Loss, Conditions::Default), |(sign, conditions, _)| (sign, conditions))
}

/// For each aim, the cases that may be bred from, the largest first.
struct Parents<'a>(BTreeMap<(Sign, Conditions), Vec<&'a Trial>>);

impl<'a> Parents<'a> {
    fn of(archive: &'a Archive) -> Self {
        let ranked = |(sign, most, _)| ((sign, most), archive.ranked(sign, |conditions| conditions <= most));
        Self(AIMS.map(ranked).into())
    }

    /// Any can be drawn, but the largest far more often.
    fn draw(&self, random: &mut impl Rng, sign: Sign, conditions: Conditions) -> Option<&'a Scenario> {
        let ranked = &self.0[&(sign, conditions)];
        let rank = ranked.len() as f64 * random.random::<f64>().powi(3);
        ranked.get(rank as usize).map(|trial| &trial.case)
    }
}
