//! Many statements as one answer: their shapes by the time lost to reads, and the changes that help them all.

use serde::Serialize;
use std::collections::BTreeMap;

use super::answer;
use super::cure::Cure;
use crate::study::diagnose::census::{Census, Shape, Untimed};
use crate::study::diagnose::changes::{Change, Kind};
use crate::study::diagnose::cures::{self, predictable_ms};
use crate::study::diagnose::prediction::Added;
use crate::study::diagnose::{Study, UserKeys};

/// A change hurts a shape if it adds this share of its time.
const HURTS: f64 = 0.05;
const LEAST_GAIN: f64 = 0.02;

#[derive(Serialize)]
pub struct LogCure {
    /// Its times are the whole log's.
    #[serde(flatten)]
    pub cure: Cure,
    /// The places of the shapes that it slows down, each with its likeliest factor. The worst comes first.
    pub hurts: Vec<(usize, f64)>,
}

#[derive(Clone, Copy)]
pub enum Refusal {
    /// Most of the blocks were read by statements that have no time.
    Untimed,
    /// The plan that leads the first shape does not add up.
    Unaccounted,
    Unmodelled,
}

#[derive(Serialize)]
pub struct Log {
    pub measured_ms: f64,
    /// The one that lost most to reads comes first.
    pub shapes: Vec<Shape>,
    pub cures: Vec<LogCure>,
    /// The time of reads that a change might affect, in shapes that were not simulated.
    pub unmodelled_ms: f64,
    #[serde(skip)]
    pub untimed: Untimed,
    /// Why nothing is predicted.
    #[serde(skip)]
    pub refusal: Option<Refusal>,
}

/// The simplest setting that comes close to the best. A log mixes many statements, so a small gain is worth telling.
fn best_setting<'a>(changes: &'a [Change], shares: &[f64]) -> Option<&'a Change> {
    let settings = || changes.iter().zip(shares).filter(|(change, _)| change.kind == Kind::Setting);
    let best_gain = settings().map(|(_, share)| 1.0 - share).fold(0.0, f64::max);
    let is_close = |(_, share): &(&Change, &f64)| 1.0 - **share >= (0.8 * best_gain).max(LEAST_GAIN);
    settings().find(is_close).map(|(change, _)| change)
}

fn unmodelled_refusal(studies: &BTreeMap<usize, Study>, leader: &Study, unmodelled_share: f64) -> Option<Refusal> {
    let has_prediction = |study: &Study| !study.simulated.is_empty() && predictable_ms(study).is_some();
    let is_unmodelled = unmodelled_share > cures::most_unmodelled(studies.values().any(has_prediction));
    is_unmodelled.then_some(if leader.adds_up() { Refusal::Unmodelled } else { Refusal::Unaccounted })
}

impl Log {
    /// `studies` are by the statement's number, and include the first shape's leader.
    pub fn of(studies: &BTreeMap<usize, Study>, census: Census, tried: &UserKeys) -> Self {
        let Census { shapes, blocks_read, untimed, .. } = census;
        let measured_ms: f64 = shapes.iter().map(|shape| shape.measured_ms).sum();
        let study_of = |shape: &Shape| studies.get(&shape.statements[0].number);
        let multiple = |shape: &Shape| shape.read_ms / shape.leader.read_ms.max(f64::MIN_POSITIVE);
        let added_to = |shape: &Shape, change: &Change| {
            let to_leader = match study_of(shape) {
                Some(study) if predictable_ms(study).is_some() => {
                    study.changes.iter().position(|own| own == change).map(|index| study.added(index))
                }
                None if change.kind == Kind::Try => Some(Added::exactly(shape.leader.tried_ms)),
                _ => None,
            };
            to_leader.map_or(Added::default(), |added| added.times(multiple(shape)))
        };
        let unmodelled_ms =
            |shape: &Shape| study_of(shape).map_or(shape.leader.unmodelled_ms, Study::unmodelled_ms) * multiple(shape);
        // The server is taken to be that of the leading shape. Another plan is a cure for one statement only.
        let leader = &studies[&shapes[0].statements[0].number];
        let changes = &leader.changes;
        let in_all =
            |change: &Change| shapes.iter().map(|shape| added_to(shape, change)).fold(Added::default(), Added::plus);
        let share =
            |change: &Change| if change.kind == Kind::Plan { 1.0 } else { 1.0 + in_all(change).likely / measured_ms };
        let shares: Vec<f64> = changes.iter().map(share).collect();
        let best_setting = best_setting(changes, &shares);
        let is_wanted =
            |change: &Change| change.kind >= Kind::Patch && change.tunings.is_empty() || Some(change) == best_setting;
        let cure = |index: usize| {
            let factor = |shape: &Shape| 1.0 + added_to(shape, &changes[index]).likely / shape.measured_ms;
            let mut hurts: Vec<(usize, f64)> =
                shapes.iter().map(factor).enumerate().filter(|(_, factor)| *factor > 1.0 + HURTS).collect();
            hurts.sort_by(|a, b| b.1.total_cmp(&a.1));
            LogCure { cure: answer::cure(leader, index, tried).timed(measured_ms, in_all(&changes[index])), hurts }
        };
        let unmodelled_ms: f64 = shapes.iter().map(unmodelled_ms).sum();
        let refusal = match measured_ms == 0.0 || untimed.blocks_read > blocks_read / 2.0 {
            true => Some(Refusal::Untimed),
            false => unmodelled_refusal(studies, leader, unmodelled_ms / measured_ms),
        };
        let kept = if refusal.is_none() { cures::worthwhile(changes, &shares, is_wanted) } else { Vec::new() };
        Self { measured_ms, cures: kept.into_iter().map(cure).collect(), unmodelled_ms, untimed, refusal, shapes }
    }
}
