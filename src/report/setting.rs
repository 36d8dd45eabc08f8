//! The conditions of a scenario, as the headings of tables and plots give them.

use crate::base::format::percent;
use crate::engine::config::{JoinKind, Latency, ScanKind, Spread};
use crate::scenario::{Entries, JoinEntry, ProbeSource, ScanSpec, StoredScenario};
use crate::workload::Direction;
use crate::workload::cache::{CacheState, Misses};
use crate::workload::distribution::Distribution;

/// A list of conditions that leaves out those that are swept.
struct Conditions<'a> {
    stored: &'a StoredScenario,
    /// What a sweep may write before the keys: nothing at the top level, and `join.` or `join.2.` in a join.
    prefixes: Vec<String>,
    phrases: Vec<String>,
}

/// The conditions in one line.
pub fn setting(stored: &StoredScenario) -> String {
    let conditions = |prefixes| Conditions { stored, prefixes, phrases: Vec::new() };
    let top_level = conditions(vec![String::new()]);
    let mut parts = vec![match &stored.first.statement {
        Some(statement) => top_level.statement(&statement.written).text(),
        None => top_level.scan(&stored.first.main).text(),
    }];
    for (number, join) in (1..).zip(&stored.first.joins).filter(|_| stored.first.statement.is_none()) {
        parts.push(conditions(vec!["join.".into(), format!("join.{number}.")]).join(join));
    }
    parts.push(conditions(vec![String::new()]).machine().text());
    let separator = if parts.len() > 2 { "; " } else { ", " };
    parts.retain(|part| !part.is_empty());
    parts.join(separator)
}

impl Conditions<'_> {
    fn is_swept(&self, key: &str) -> bool {
        self.prefixes.iter().any(|prefix| self.stored.is_swept(&format!("{prefix}{key}")))
    }

    fn add(&mut self, key: &str, phrase: impl Into<Option<String>>) {
        if !self.is_swept(key) {
            self.phrases.extend(phrase.into());
        }
    }

    fn text(&self) -> String {
        self.phrases.join(", ")
    }

    fn machine(mut self) -> Self {
        let scenario = &self.stored.first;
        self.add("machine", format!("machine {}", scenario.machine.written));
        if let Some(Latency::Constant(mean) | Latency::LogNormal(Spread { mean, .. })) = scenario.device.latency {
            self.add("device.latency.mean", format!("{mean} reads"));
        }
        for (key, what, factor) in
            [("scale.latency", "latency", scenario.scale.latency), ("scale.cpu", "CPU costs", scenario.scale.cpu)]
        {
            self.add(key, (factor != 1.0).then(|| format!("{what} x{factor:?}")));
        }
        self.add(
            "postgres.io_method",
            scenario.postgres.io_method.map(|method| format!("io_method {}", method.word())),
        );
        let buffering = if scenario.postgres.direct_io == Some(true) { "direct" } else { "buffered" };
        self.add("postgres.direct_io", format!("{buffering} I/O"));
        self
    }

    fn statement(mut self, name: &str) -> Self {
        self.add("statement", format!("statement {name}"));
        let cache = &self.stored.first.main.cache;
        for (key, what, state) in [("cache.heap", "tables", &cache.heap), ("cache.index", "indexes", &cache.index)] {
            let place = match state {
                CacheState::Cached => "cached",
                CacheState::Cold if key == "cache.index" || cache.misses == Misses::Device => "cold",
                _ => "in the kernel's cache",
            };
            self.add(key, format!("{what} {place}"));
        }
        self
    }

    fn scan(mut self, spec: &ScanSpec) -> Self {
        let ScanSpec { workload, cache, scan, consumer } = spec;
        match &workload.entries {
            Entries::Generated(layout) => self.add("workload.layout", format!("{} layout", layout.word())),
            Entries::Trace { .. } => self.add("workload.layout", "a trace".to_owned()),
            Entries::OfMainTable => {}
        }
        self.add("scan.kind", (scan.kind != ScanKind::Index).then(|| format!("{} scan", scan.kind.word())));
        let workers = scan.parallel_workers;
        self.add("scan.parallel_workers", (workers > 0).then(|| format!("{workers} parallel workers")));
        self.add("workload.direction", (workload.shape.direction == Direction::Backward).then(|| "backward".into()));
        self.add("workload.noise", workload.heap.noise.map(|noise| format!("noise {noise}")));
        self.add("workload.rows", spec.layout().map(|_| format!("{} rows", workload.heap.rows)));
        self.add("consumer.limit", consumer.limit.map(|limit| format!("LIMIT {limit}")));
        if !spec.has_own_table() {
            return self;
        }
        let layout_decides =
            !self.is_swept("workload.layout") && spec.layout().is_some_and(|layout| layout.decides_cache());
        let heap = match cache.heap {
            CacheState::Fraction(fraction) => format!("{} cached", percent(fraction)),
            CacheState::Kernel => "in the kernel's cache".into(),
            CacheState::Traced => "cached as captured".into(),
            CacheState::Cold if !layout_decides => "cold".into(),
            CacheState::Cached => "cached".into(),
            CacheState::Cold | CacheState::Pattern(_) => "partly cached".into(),
        };
        self.add("cache.heap", format!("heap {heap}"));
        match cache.misses {
            Misses::KernelShare(share) => {
                self.add("cache.misses", format!("{} of misses in the kernel's cache", percent(share)))
            }
            Misses::Kernel => self.add("cache.misses", "misses in the kernel's cache".to_owned()),
            Misses::Device => {}
        }
        self
    }

    fn join(mut self, join: &JoinEntry) -> String {
        let kind = match join.settings.kind {
            _ if self.is_swept("kind") => "join",
            JoinKind::Merge => "merge join",
            JoinKind::NestedLoop => "nested loop",
        };
        self.phrases.extend((!join.inner.has_own_table()).then(|| "the same table".into()));
        self = self.scan(&join.inner);
        match &join.probes {
            ProbeSource::File(_) => self.add("probes.path", "probes from a file".to_owned()),
            ProbeSource::Drawn(probes) => {
                self.add("probes.keys", probes.keys.map(|keys| format!("{} keys", keys.word())));
                if let Distribution::Exactly(count) = probes.entries {
                    self.add("probes.entries", format!("{count} matching"));
                }
                if let Some(Distribution::Exactly(count)) = probes.taken {
                    self.add("probes.taken", format!("{count} taken"));
                }
            }
        }
        if self.phrases.is_empty() { kind.into() } else { format!("{kind} with {}", self.text()) }
    }
}
