//! Edges along any numeric key of a scenario: where look-ahead collapses, and where a policy starts to lose.

mod runs;
pub mod search;

use std::sync::Arc;

use enum_map::{Enum, EnumMap, enum_map};
use serde_json::Value as Json;

use super::key_range::KeyRange;
use super::statistics::{percentile, ratio};
use crate::base::error::{Error, Result};
use crate::base::parallel::try_each;
use crate::scenario::write::{inline_toml, value_text};
use crate::scenario::{Arguments, Assignment, Document, Loader, OFF, Params, PolicyEntry, Sweep};
use runs::{Length, RunKey, Runs};
use search::{FIRST_SEEDS, Past, Tally};

const FLAG: &str = "--along";
/// The values of the first key among which an edge is sought, and those of the second at which it is.
const POSITIONS: u32 = 256;
const ROWS: u32 = 9;
const LEAST_SEEDS: u64 = 20;
/// A whole server's runs are slow, so it gets fewer values and seeds.
const SERVER_POSITIONS: u32 = 32;
const SERVER_SEEDS: u64 = 5;
/// Two policies that never differ by this factor have no break-even, only noise.
const LEAST_DIFFERENCE: f64 = 1.01;
/// A speed-up above this is printed as 1.00x. It is taken for noise, unless the policy alone has collapsed.
const LOSING: f64 = 0.995;
/// These keys are the scan's length themselves.
const LENGTHS: [&str; 4] = ["workload.rows", "scan.entries", "consumer.limit", "consumer.stop_after"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Kind {
    Collapse,
    BreakEven,
}

pub struct Edge {
    pub past: Past,
    /// Half of the seeds are past the edge here.
    pub at: f64,
    /// Between these, from a tenth to nine tenths are.
    pub low: f64,
    pub high: f64,
    pub when_shorter: WhenShorter,
}

/// What becomes of an edge in a scan that is a quarter as long.
#[derive(Clone, Copy)]
pub enum WhenShorter {
    NotTried,
    /// It is here, which the spread of the seeds can account for.
    Stays(f64),
    Moves(f64),
    /// It is no longer in the range.
    Leaves,
}

pub struct Boundaries {
    pub edges: Vec<Edge>,
    /// If there is no edge: whether the whole range is past one, unless no run could tell.
    pub throughout: Option<bool>,
}

/// One policy along the key, at one combination of any other swept keys.
pub struct Line {
    pub policy: String,
    pub params: Params,
    pub boundaries: EnumMap<Kind, Boundaries>,
    /// At some values, the stream made too few reads to tell whether it collapses.
    pub has_too_few_reads: bool,
    /// At evenly spread values, the speed-up over the baseline under a few seeds.
    pub speedups: Vec<(f64, Vec<f64>)>,
}

impl Line {
    pub fn median_speedups(&self) -> impl Iterator<Item = (f64, f64)> {
        self.speedups.iter().map(|(value, speedups)| (*value, percentile(speedups, 50)))
    }
}

pub struct EdgeMap {
    pub baseline: String,
    /// By the other swept keys, and then by policy.
    pub lines: Vec<Line>,
    pub runs: usize,
}

pub struct EdgeSearch {
    /// Its last axis is the key, at each of `values`.
    pub sweep: Sweep,
    pub along: KeyRange,
    values: Vec<f64>,
    pub seeds: u64,
    baseline: usize,
}

impl EdgeSearch {
    /// Any range after the first is swept, as are the scenario's own swept keys.
    pub fn new(
        mut document: Document,
        mut arguments: Arguments,
        ranges: &[KeyRange],
        baseline: &str,
        loader: &Arc<Loader>,
    ) -> Result<Self> {
        if ranges.len() > 2 || ranges.len() == 2 && ranges[0].key == ranges[1].key {
            return Err(Error::new("--along takes one key, or two different ones for a map"));
        }
        document.remove("plot");
        let given = document.clone().parse(&arguments, loader)?;
        let is_baseline = |entry: &PolicyEntry| entry.name == baseline || entry.used.written == baseline;
        let is_listed = baseline == OFF || given.listed_policies().iter().any(is_baseline);
        if !is_listed {
            if arguments.policies.is_empty() {
                arguments.policies = given.listed_policies().iter().map(|entry| entry.name.clone()).collect();
            }
            arguments.policies.push(baseline.into());
        }
        let ranges: Vec<KeyRange> =
            ranges.iter().map(|range| checked(range, &document, &arguments, loader)).collect::<Result<_>>()?;
        let has_server = document.clone().parse(&arguments, loader)?.first.has_server();
        let (positions, least_seeds) =
            if has_server { (SERVER_POSITIONS, SERVER_SEEDS) } else { (POSITIONS, LEAST_SEEDS) };
        let mut sets = vec!["repeats=1".to_owned()];
        for (range, count) in ranges.iter().zip([positions, ROWS]).rev() {
            let values: Json = range.numbers(count).into_iter().map(|number| range.written(number)).collect();
            sets.push(format!("sweep.{}={}", range.key, inline_toml(&values)));
        }
        arguments.sets.extend(Assignment::parse_all(FLAG, &sets)?);
        let sweep = document.parse(&arguments, loader)?;
        let policies = &sweep.first.policies;
        let listed = policies.iter().position(|entry| is_baseline(entry) || baseline == OFF && entry.is_off());
        let baseline = if is_listed { listed.unwrap_or(0) } else { sweep.listed - 1 };
        if sweep.listed == 1 && sweep.first.statement.is_some() {
            return Err(Error::new("a statement has no `off` to compare with; name a second server with --baseline"));
        } else if sweep.listed == 1 && baseline == 0 {
            return Err(Error::new("the only policy is the baseline; name another with --policy"));
        }
        let (along, seeds) = (ranges[0].clone(), given.first.repeats.max(least_seeds));
        Ok(Self { values: along.numbers(positions), along, seeds, baseline, sweep })
    }

    /// `progress` is called after each run.
    pub fn run(&self, progress: &(dyn Fn() + Sync)) -> Result<EdgeMap> {
        let runs = Runs::new(&self.sweep, progress);
        let policies: Vec<usize> = (0..self.sweep.listed).filter(|policy| *policy != self.baseline).collect();
        let rows = self.sweep.points() / self.values.len();
        let line = |n: usize| {
            let first_point = n / policies.len() * self.values.len();
            LineSearch { search: self, runs: &runs, first_point, policy: policies[n % policies.len()] }.line()
        };
        let lines = try_each(rows * policies.len(), line)?;
        Ok(EdgeMap { baseline: self.sweep.first.policies[self.baseline].name.clone(), lines, runs: runs.count() })
    }
}

/// Refuses a bad key or end with an error that shows it, and finds out whether the key takes fractions.
fn checked(range: &KeyRange, document: &Document, arguments: &Arguments, loader: &Arc<Loader>) -> Result<KeyRange> {
    let with_value = |value: Json| {
        let set = Assignment::parse_all(FLAG, &[format!("{}={}", range.key, value_text(&value))])?;
        let arguments = Arguments { policies: arguments.policies.clone(), sets: [&arguments.sets[..], &set].concat() };
        document.clone().parse(&arguments, loader)
    };
    if ["seed", "repeats"].contains(&range.key.as_str()) {
        return Err(Error::new(format!("--along {}: the search chooses the seeds itself", range.key)));
    }
    let is_whole = range.has_whole_ends() && with_value((range.ends[0] + 0.5).into()).is_err();
    let range = KeyRange { is_whole, ..range.clone() };
    range.ends.iter().try_for_each(|end| with_value(range.written(*end))?.point(0).map(drop))?;
    Ok(range)
}

struct LineSearch<'a> {
    search: &'a EdgeSearch,
    runs: &'a Runs<'a>,
    first_point: usize,
    policy: usize,
}

impl LineSearch<'_> {
    fn line(&self) -> Result<Line> {
        let EdgeSearch { sweep, along, values, .. } = self.search;
        let (mut speedups, mut has_too_few_reads) = (Vec::new(), false);
        for position in search::first_positions(values.len()) {
            let under_seed = |seed: usize| self.speedup(position, seed as u64, Length::Whole);
            speedups.push((values[position], try_each(FIRST_SEEDS as usize, under_seed)?));
            has_too_few_reads |= self.is_past(Kind::Collapse, position, 0, Length::Whole)?.is_none();
        }
        let differs = speedups.iter().flat_map(|(_, all)| all).any(|own| own.max(1.0 / own) > LEAST_DIFFERENCE);
        let boundaries = enum_map! {
            Kind::BreakEven if !differs => Boundaries { edges: Vec::new(), throughout: None },
            kind => self.boundaries(kind)?,
        };
        let params = sweep.axes.params(self.first_point).without(std::slice::from_ref(&along.key));
        Ok(Line {
            policy: sweep.first.policies[self.policy].name.clone(),
            params,
            boundaries,
            has_too_few_reads,
            speedups,
        })
    }

    fn key(&self, position: usize, repeat: u64, length: Length) -> RunKey {
        RunKey { point: self.first_point + position, policy: self.policy, repeat, length }
    }

    fn speedup(&self, position: usize, repeat: u64, length: Length) -> Result<f64> {
        let own = self.key(position, repeat, length);
        let baseline = RunKey { policy: self.search.baseline, ..own };
        Ok(ratio(self.runs.get(baseline)?.elapsed_ms, self.runs.get(own)?.elapsed_ms))
    }

    fn is_past(&self, kind: Kind, position: usize, repeat: u64, length: Length) -> Result<Option<bool>> {
        let own = self.key(position, repeat, length);
        let has_collapsed = self.runs.get(own)?.has_collapsed;
        if kind == Kind::Collapse {
            return Ok(has_collapsed);
        }
        let of_baseline = self.runs.get(RunKey { policy: self.search.baseline, ..own })?.has_collapsed;
        let bar = if has_collapsed == Some(true) && of_baseline != Some(true) { 1.0 } else { LOSING };
        Ok(Some(self.speedup(position, repeat, length)? < bar))
    }

    fn boundaries(&self, kind: Kind) -> Result<Boundaries> {
        let values = &self.search.values;
        let is_past = |position, repeat| self.is_past(kind, position, repeat, Length::Whole);
        let found = search::find(values.len(), self.search.seeds, &is_past)?;
        let with_values = |edge: &search::Edge| {
            let [at, low, high] = [edge.at, edge.low, edge.high].map(|position| values[position]);
            Ok(Edge { past: edge.past, at, low, high, when_shorter: self.when_shorter(kind, edge)? })
        };
        Ok(Boundaries {
            edges: found.edges.iter().map(with_values).collect::<Result<_>>()?,
            throughout: found.throughout,
        })
    }

    fn when_shorter(&self, kind: Kind, edge: &search::Edge) -> Result<WhenShorter> {
        if LENGTHS.contains(&self.search.along.key.as_str()) || self.search.sweep.first.statement.is_some() {
            return Ok(WhenShorter::NotTried);
        }
        let is_past = |position, repeat| self.is_past(kind, position, repeat, Length::Quarter);
        let at = Tally::new(edge.within.clone(), edge.past, self.search.seeds, &is_past).half(edge.at)?;
        let near_end = if edge.past == Past::Above { edge.within.start() } else { edge.within.end() };
        // With twenty seeds, chance moves the middle by up to about a third of the stretch from `low` to `high`.
        let by_chance = ((edge.high - edge.low) / 3).max(self.search.values.len() / 100);
        Ok(match at.filter(|at| at != near_end) {
            Some(at) if at.abs_diff(edge.at) <= by_chance => WhenShorter::Stays(self.search.values[at]),
            Some(at) => WhenShorter::Moves(self.search.values[at]),
            None => WhenShorter::Leaves,
        })
    }
}
