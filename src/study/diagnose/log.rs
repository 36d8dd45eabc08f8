//! Many statements as one answer: their shapes by the time lost to reads, and the changes that help them all.

use indexmap::IndexMap;
use serde::Serialize;

use super::answer::{self, predictable_ms};
use super::changes::{Change, Kind};
use super::cures::{self, Cure};
use super::given::Given;
use super::outlook::Added;
use super::study::Study;
use crate::import::plan::Statement;

/// A change hurts a shape if it adds this share of its time.
const HURTS: f64 = 0.05;
const LEAST_GAIN: f64 = 0.02;

/// Statements that differ only in their constants.
#[derive(Serialize)]
pub struct Shape {
    /// Their places among all statements. The first lost most to reads, and stands for the others.
    pub statements: Vec<usize>,
    pub measured_ms: f64,
    pub read_ms: f64,
}

#[derive(Serialize)]
pub struct LogCure {
    /// Its times are the whole log's.
    #[serde(flatten)]
    pub cure: Cure,
    /// The places of the shapes that it slows down, each with its likeliest factor. The worst comes first.
    pub hurts: Vec<(usize, f64)>,
}

#[derive(Serialize)]
pub struct Log {
    pub measured_ms: f64,
    /// The one that lost most to reads comes first.
    pub shapes: Vec<Shape>,
    pub cures: Vec<LogCure>,
    /// The time of reads that a change might affect, in shapes that were not simulated.
    pub unmodelled_ms: f64,
}

pub fn shapes(studies: &[Study]) -> Vec<Shape> {
    let mut alike: IndexMap<_, Vec<usize>> = IndexMap::new();
    for (place, study) in studies.iter().enumerate() {
        alike.entry(shape_of(study.statement)).or_default().push(place);
    }
    let shape = |mut statements: Vec<usize>| {
        statements.sort_by(|a, b| studies[*b].read_ms().total_cmp(&studies[*a].read_ms()));
        let members = || statements.iter().map(|place| &studies[*place]);
        let measured_ms = members().filter_map(|study| study.statement.elapsed_ms).sum();
        Shape { measured_ms, read_ms: members().map(Study::read_ms).sum(), statements }
    };
    let mut shapes: Vec<Shape> = alike.into_values().map(shape).collect();
    shapes.sort_by(|a, b| b.read_ms.total_cmp(&a.read_ms));
    shapes
}

/// The plan's nodes and the statement's words, without numbers, strings and the lengths of lists.
fn shape_of(statement: &Statement) -> (Vec<String>, String) {
    let letters =
        |text: &str| text.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect::<String>();
    let mut nodes: Vec<String> = statement.nodes.iter().map(|node| node.title()).collect();
    // Partitions differ in their digits, and a statement's constants decide which of them it reads.
    if statement.nodes.iter().any(|node| node.is_append()) || statement.text.is_some() {
        nodes = nodes.iter().map(|title| letters(title)).collect();
        nodes.dedup();
    }
    let outside_strings = statement.text.as_deref().unwrap_or_default().split('\'').step_by(2);
    let words = outside_strings.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let names = words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()));
    (nodes, names.collect::<Vec<_>>().join(" ").to_lowercase())
}

/// The simplest setting that comes close to the best. A log mixes many statements, so a small gain is worth telling.
fn best_setting<'a>(changes: &'a [Change], shares: &[f64]) -> Option<&'a Change> {
    let settings = || changes.iter().zip(shares).filter(|(change, _)| change.kind == Kind::Setting);
    let best_gain = settings().map(|(_, share)| 1.0 - share).fold(0.0, f64::max);
    let is_close = |(_, share): &(&Change, &f64)| 1.0 - **share >= (0.8 * best_gain).max(LEAST_GAIN);
    settings().find(is_close).map(|(change, _)| change)
}

impl Log {
    pub fn of(studies: &[Study], shapes: Vec<Shape>, tried: &Given) -> Self {
        let measured_ms: f64 = shapes.iter().map(|shape| shape.measured_ms).sum();
        let first_of = |shape: &Shape| &studies[shape.statements[0]];
        let multiple = |shape: &Shape| shape.read_ms / first_of(shape).read_ms().max(f64::MIN_POSITIVE);
        let added_to = |shape: &Shape, change: &Change| {
            let study = first_of(shape);
            let place = study.changes.iter().position(|own| own == change).filter(|_| predictable_ms(study).is_some());
            place.map_or(Added::default(), |place| study.added(place).times(multiple(shape)))
        };
        // The server is taken to be that of the leading shape. Another plan is a cure for one statement only.
        let leader = first_of(&shapes[0]);
        let changes = &leader.changes;
        let in_all =
            |change: &Change| shapes.iter().map(|shape| added_to(shape, change)).fold(Added::default(), Added::plus);
        let share =
            |change: &Change| if change.kind == Kind::Plan { 1.0 } else { 1.0 + in_all(change).likely / measured_ms };
        let shares: Vec<f64> = changes.iter().map(share).collect();
        let best_setting = best_setting(changes, &shares);
        let is_wanted =
            |change: &Change| change.kind >= Kind::Patch && change.tunings.is_empty() || Some(change) == best_setting;
        let cure = |place: usize| {
            let factor = |shape: &Shape| 1.0 + added_to(shape, &changes[place]).likely / shape.measured_ms;
            let mut hurts: Vec<(usize, f64)> =
                shapes.iter().map(factor).enumerate().filter(|(_, factor)| *factor > 1.0 + HURTS).collect();
            hurts.sort_by(|a, b| b.1.total_cmp(&a.1));
            LogCure { cure: answer::cure(leader, place, tried).timed(measured_ms, in_all(&changes[place])), hurts }
        };
        let kept = cures::worthwhile(changes, &shares, is_wanted).into_iter().filter(|_| measured_ms > 0.0);
        Self {
            measured_ms,
            cures: kept.map(cure).collect(),
            unmodelled_ms: shapes.iter().map(|shape| first_of(shape).unmodelled_ms() * multiple(shape)).sum(),
            shapes,
        }
    }
}
