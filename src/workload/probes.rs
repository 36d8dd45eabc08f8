//! What a join asks of its inner index for each outer row.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::distribution::Distribution;
use crate::base::random::Seed;
use crate::base::settings::{FRACTION, choice, settings};

/// Entries are counted in the order of the scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The first matching entry. Without matches, it is where they would be.
    pub first: u64,
    pub entries: u64,
    /// How many are used before the next outer row.
    pub taken: u64,
}

impl Probe {
    pub fn range(self) -> Range<u64> {
        self.first..self.first + self.entries
    }

    /// The rows after which the consumer stops. One that takes them all has none, and asks on until the scan ends.
    pub fn limit(self) -> Option<u64> {
        (self.taken < self.entries).then_some(self.taken)
    }

    /// The same, as a number of rows to ask for.
    pub fn stop(self) -> u64 {
        self.limit().unwrap_or(u64::MAX)
    }
}

choice! {
    pub enum Keys {
        Random = "random",
        Ascending = "ascending",
    }
}

settings! {
    pub struct ProbeSettings with defaults {
        /// The order of the outer rows' keys. By default it is random in a nested loop, and ascending in a merge join.
        keys: Option<Keys>;
        /// The index entries that match an outer row.
        entries: Distribution = "1";
        /// How many of those are used before the next outer row, with no warning to the scan. By default, all.
        taken: Option<Distribution>;
        /// With ascending keys, the entries that lie between the matches of one key and those of the next.
        gap: Distribution = "0";
        /// The share of outer rows that have the key of the row before.
        repeats: f64 = "0", FRACTION;
    }
}

/// The probes of a file.
pub struct ProbeList {
    pub probes: Vec<Probe>,
    /// The line of each.
    pub lines: Vec<u64>,
    pub digest: u64,
}

impl fmt::Debug for ProbeList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ProbeList({:x})", self.digest)
    }
}

#[derive(Clone, Debug)]
pub enum Probes {
    Drawn(ProbeSettings),
    Listed(Arc<ProbeList>),
}

/// The means over a join's probes.
pub struct ProbeMeans {
    pub entries: f64,
    pub taken: f64,
    /// How far an ascending key moves on in the index.
    pub advance: f64,
}

impl Probes {
    /// The same, with each range cut where its use ends.
    pub fn without_unused_entries(&self) -> Self {
        match self {
            Self::Drawn(drawn) => {
                let taken = drawn.taken.clone().filter(|taken| taken.mean() < drawn.entries.mean());
                Self::Drawn(ProbeSettings {
                    entries: taken.unwrap_or(drawn.entries.clone()),
                    taken: None,
                    ..drawn.clone()
                })
            }
            Self::Listed(list) => {
                let probes =
                    list.probes.iter().map(|probe| Probe { entries: probe.taken.min(probe.entries), ..*probe });
                Self::Listed(Arc::new(ProbeList {
                    probes: probes.collect(),
                    lines: list.lines.clone(),
                    digest: list.digest,
                }))
            }
        }
    }

    /// The same, with a new key for each outer row. A list stays as it is.
    pub fn without_repeats(&self) -> Self {
        match self {
            Self::Drawn(drawn) => Self::Drawn(ProbeSettings { repeats: 0.0, ..drawn.clone() }),
            Self::Listed(_) => self.clone(),
        }
    }

    pub fn means(&self, index_rows: u64) -> ProbeMeans {
        match self {
            Self::Drawn(drawn) => {
                let entries = drawn.entries.mean().min(index_rows as f64);
                let taken = drawn.taken.as_ref().map_or(entries, |taken| taken.mean().min(entries));
                ProbeMeans { entries, taken, advance: (entries + drawn.gap.mean()) * (1.0 - drawn.repeats) }
            }
            Self::Listed(list) => {
                let count = list.probes.len() as f64;
                let mean = |of: fn(&Probe) -> u64| list.probes.iter().map(|p| of(p) as f64).sum::<f64>() / count;
                let end = list.probes.last().map_or(0, |last| last.range().end);
                ProbeMeans { entries: mean(|p| p.entries), taken: mean(|p| p.taken), advance: end as f64 / count }
            }
        }
    }
}

/// Hands out a join's probes, one for each outer row.
pub struct ProbeCursor {
    probes: Probes,
    index_rows: u64,
    /// A merge join goes through its index once. A nested loop's ascending keys begin again after the last.
    is_merge: bool,
    /// Each thing that is drawn has its own seed, so that a sweep of one leaves the others as they are.
    seeds: Seeds,
    /// The outer rows so far. A list counts them from the latest restart, and draws from the start of the run.
    row: u64,
    previous: Option<Probe>,
}

struct Seeds {
    key: Seed,
    entries: Seed,
    taken: Seed,
    repeat: Seed,
}

impl ProbeCursor {
    pub fn new(probes: Probes, index_rows: u64, is_merge: bool, seed: Seed) -> Self {
        let [key, entries, taken, repeat] = ["key", "entries", "taken", "repeat"].map(|what| seed.named(what));
        Self { probes, index_rows, is_merge, seeds: Seeds { key, entries, taken, repeat }, row: 0, previous: None }
    }

    /// The outer scan begins again.
    pub fn restart(&mut self) {
        if matches!(self.probes, Probes::Listed(_)) {
            self.row = 0;
        }
        if self.is_merge {
            self.previous = None;
        }
    }

    fn draw(&self, settings: &ProbeSettings) -> Probe {
        let repeated = if self.seeds.repeat.unit(self.row) < settings.repeats { self.previous } else { None };
        let matches = repeated.map_or_else(|| self.draw_matches(settings), Probe::range);
        let entries = matches.end - matches.start;
        let taken = settings.taken.as_ref().map_or(entries, |taken| taken.draw(self.seeds.taken, self.row));
        Probe { first: matches.start, entries, taken: taken.min(entries) }
    }

    fn draw_matches(&self, settings: &ProbeSettings) -> Range<u64> {
        let entries = settings.entries.draw(self.seeds.entries, self.row).min(self.index_rows);
        let last_start = self.index_rows - entries;
        if !self.is_merge && settings.keys != Some(Keys::Ascending) {
            let first = self.seeds.key.below(self.row, last_start + 1);
            return first..first + entries;
        }
        let after_previous = self.previous.map_or(0, |previous| previous.range().end);
        match after_previous + settings.gap.draw(self.seeds.key, self.row) {
            first if first <= last_start => first..first + entries,
            first if self.is_merge => first.min(self.index_rows)..self.index_rows,
            _ => 0..entries,
        }
    }
}

/// Only a list comes to an end.
impl Iterator for ProbeCursor {
    type Item = Probe;

    fn next(&mut self) -> Option<Probe> {
        self.previous = Some(match &self.probes {
            Probes::Drawn(settings) => self.draw(settings),
            Probes::Listed(list) => *list.probes.get(self.row as usize)?,
        });
        self.row += 1;
        self.previous
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    fn cursor(ascending: ProbeSettings, is_merge: bool) -> ProbeCursor {
        let settings = ProbeSettings { keys: Some(Keys::Ascending), ..ascending };
        ProbeCursor::new(Probes::Drawn(settings), 10, is_merge, Seed(1))
    }

    #[test]
    fn at_the_end_of_the_index_a_nested_loop_begins_again_and_a_merge_join_finds_nothing() {
        let keys =
            ProbeSettings { entries: Distribution::Exactly(3), gap: Distribution::Exactly(1), ..Default::default() };
        let ranges = |is_merge| cursor(keys.clone(), is_merge).take(4).map(Probe::range).collect::<Vec<_>>();
        assert_eq!(ranges(false), [1..4, 5..8, 0..3, 4..7]);
        assert_eq!(ranges(true), [1..4, 5..8, 9..10, 10..10]);
    }

    #[test]
    fn the_given_share_of_rows_repeats_the_key() {
        let probes: Vec<_> = cursor(ProbeSettings { repeats: 0.3, ..Default::default() }, false).take(10_001).collect();
        let repeats = probes.windows(2).filter(|pair| pair[0] == pair[1]).count();
        assert!(repeats.abs_diff(3000) < 200, "{repeats}");
    }
}
