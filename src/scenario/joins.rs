//! The `[[join]]` entries: the inner scans of the top-level backend.

use serde_json::{Map, Value as Json};

use super::check;
use super::entries::{ListEntry, entries};
use super::keys::{JoinConsumerKeys, ProbeFileKeys};
use super::library::path_of;
use super::node::Node;
use super::point::{OtherTable, PointInputs, TableSpec, locate};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::{Conflict, Values};
use crate::base::words::plural;
use crate::engine::config::{Consumer, Join, JoinKind, JoinSettings, JoinVolume, ScanKind, ScanSettings, Setup};
use crate::import::text;
use crate::workload::IndexSpec;
use crate::workload::probes::{Keys, Probe, ProbeList, ProbeSettings, Probes};

const SECTIONS: [&str; 5] = ["workload", "cache", "scan", "consumer", "probes"];

impl PointInputs<'_> {
    /// Adds the joins to `setup`, and returns their tables.
    pub(super) fn joins(
        &self,
        main: &TableSpec,
        setup: &mut Setup,
        resolved: Option<&mut Map<String, Json>>,
    ) -> Result<Vec<OtherTable>> {
        let (mut tables, mut shown) = (Vec::new(), Vec::new());
        for node in entries(self.root, "join") {
            if tables.len() == limits::JOINS {
                return Err(node.error(format!("a query is limited to {} joins", limits::JOINS)));
            }
            let (mut join, table, json) = self.join(node, main)?;
            if let Probes::Listed(list) = &join.probes {
                self.fit_outer_to_list(node, list, main, setup);
            }
            let inner_rows = join.scan.entries_in_range(table.own().unwrap_or(main).index.rows());
            join.expected = join.volume(outer_rows(main, setup), setup.consumer.scans() as f64, inner_rows);
            if join.expected.probes > limits::SCANS as f64 || join.expected.entries_read > limits::ROWS as f64 {
                let limit = format!("{} outer rows and {} inner entries", limits::SCANS, limits::ROWS);
                return Err(node
                    .closest("probes")
                    .error(format!("a join is limited to {limit}; try `consumer.limit`")));
            }
            setup.joins.push(join);
            tables.push(table);
            shown.push(json);
        }
        if let Some(resolved) = resolved.filter(|_| !shown.is_empty()) {
            resolved.insert("join".into(), shown.into());
        }
        Ok(tables)
    }

    /// Also gives the entry with every key filled in.
    fn join(&self, node: &Node, main: &TableSpec) -> Result<(Join, OtherTable, Json)> {
        let keys = check::table(&[node], &[JoinSettings::SETTINGS], &SECTIONS)?;
        let mut entry = ListEntry { node, resolved: keys.to_json() };
        let scan = ScanSettings::from_values(&entry.section("scan", ScanSettings::SETTINGS)?);
        let all_visible = entry.section("consumer", JoinConsumerKeys::SETTINGS)?.get(JoinConsumerKeys::all_visible);
        let consumer = Consumer { all_visible, ..Consumer::from_values(&Values::defaults(Consumer::SETTINGS)) };
        let table = entry.table(self, "join")?;
        let index = &table.own().unwrap_or(main).index;
        let settings = JoinSettings::from_values(&keys);
        locate(node, check_scan(&settings, &scan).and_then(|()| scan.check(index, &consumer)))?;
        let probes = self.probes(&mut entry, settings.kind, &scan, index)?;
        let (has_own_table, expected) = (table.own().is_some(), JoinVolume::default());
        Ok((Join { settings, probes, has_own_table, scan, consumer, expected }, table, entry.resolved))
    }

    fn probes(&self, entry: &mut ListEntry, kind: JoinKind, scan: &ScanSettings, index: &IndexSpec) -> Result<Probes> {
        let (written, rows) = (entry.node.closest("probes"), scan.entries_in_range(index.rows()));
        let Some(path) = entry.node.get("probes").and_then(|probes| probes.get("path")) else {
            let settings = ProbeSettings::from_values(&entry.section("probes", ProbeSettings::SETTINGS)?);
            locate(entry.node, check_drawn(&settings, kind, rows))?;
            return Ok(Probes::Drawn(settings));
        };
        if let Some(other) = written.entries().iter().find(|other| other.key != "path") {
            return Err(other.key_origin.error(format!("probes that come from a file have no `{}`", other.key)));
        }
        entry.section("probes", ProbeFileKeys::SETTINGS)?;
        let list = self.library.probes(path)?;
        check_listed(&list, kind, rows)
            .map_err(|(place, cause)| Error::at_line(&text::display_name(&path_of(path)), list.lines[place], cause))?;
        Ok(Probes::Listed(list))
    }

    /// A file has a line for each outer row. If it has too few, the first join's outer scan stops with it.
    fn fit_outer_to_list(&self, node: &Node, list: &ProbeList, main: &TableSpec, setup: &mut Setup) {
        let lines = list.probes.len() as u64;
        if outer_rows(main, setup) / setup.consumer.scans() as f64 <= lines as f64 + 0.5 {
            return;
        }
        let consequence = if setup.joins.is_empty() {
            setup.consumer.stop_after = Some(setup.consumer.entries_for(lines));
            "the outer scan stops there"
        } else {
            "later rows are not joined"
        };
        let name = node.closest("probes.path").text().unwrap_or_default();
        self.library.warn(format!("{name} has probes for only {}, so {consequence}", plural(lines, "outer row")));
    }
}

/// The rows that can be expected to reach the next join, in the whole run.
fn outer_rows(main: &TableSpec, setup: &Setup) -> f64 {
    let scanned = setup.consumer.planned_rows(setup.scan.entries_in_range(main.index.rows()));
    let scans = setup.consumer.scans();
    let passing = (setup.consumer.passing(scanned / scans) * scans) as f64;
    setup.joins.last().map_or(passing, |join| join.expected.output_rows)
}

fn check_scan(join: &JoinSettings, scan: &ScanSettings) -> Result<(), Conflict> {
    let is_merge = join.kind == JoinKind::Merge;
    Conflict::unless(scan.parallel_workers == 0, "scan.parallel_workers", || {
        "an inner scan cannot be parallel; give the outer scan workers, and each runs the whole join".into()
    })?;
    Conflict::unless(!is_merge || scan.kind == ScanKind::Index, "scan.kind", || {
        "the inner side of a merge join must be an index scan".into()
    })?;
    Conflict::unless(scan.kind != ScanKind::Sequential, "scan.kind", || {
        "the inner side of a nested loop must be an index scan or a bitmap scan".into()
    })?;
    Conflict::unless(is_merge || scan.entries.is_none(), "scan.entries", || {
        "in a nested loop, `probes.entries` gives the size of each key range".into()
    })?;
    Conflict::unless(is_merge || !join.skip_mark_restore, "skip_mark_restore", || {
        "only a merge join has marks; for a nested loop that stops at the first match, set `probes.taken = 1`".into()
    })
}

fn check_drawn(probes: &ProbeSettings, kind: JoinKind, index_rows: u64) -> Result<(), Conflict> {
    let is_merge = kind == JoinKind::Merge;
    let distributions = [
        ("probes.entries", Some(&probes.entries)),
        ("probes.taken", probes.taken.as_ref()),
        ("probes.gap", Some(&probes.gap)),
    ];
    for (key, distribution) in distributions {
        Conflict::unless(distribution.is_none_or(|given| given.is_ordered()), key, || "`min` is above `max`".into())?;
    }
    Conflict::unless(probes.entries.least() <= index_rows, "probes.entries", || {
        format!("the inner index has only {index_rows} entries")
    })?;
    Conflict::unless(probes.taken.as_ref().is_none_or(|taken| taken.least() > 0), "probes.taken", || {
        "a join takes at least one of the matches; for outer rows without any, let `entries` be 0".into()
    })?;
    Conflict::unless(!is_merge || probes.keys != Some(Keys::Random), "probes.keys", || {
        "a merge join's keys must be \"ascending\"".into()
    })?;
    Conflict::unless(is_merge || probes.keys == Some(Keys::Ascending) || probes.gap.mean() == 0.0, "probes.gap", || {
        "a `gap` needs `keys = \"ascending\"`".into()
    })
}

/// Gives the place of the first probe that does not fit, and why.
fn check_listed(list: &ProbeList, kind: JoinKind, index_rows: u64) -> Result<(), (usize, String)> {
    if let Some(place) = list.probes.iter().position(|probe| probe.range().end > index_rows) {
        return Err((
            place,
            format!("these matches reach past the inner scan's {index_rows} entries, which count from 0"),
        ));
    }
    let goes_back = |pair: &[Probe]| pair[1].first < pair[0].range().end && pair[1].range() != pair[0].range();
    match list.probes.windows(2).position(goes_back).filter(|_| kind == JoinKind::Merge) {
        Some(before) => Err((
            before + 1,
            "in a merge join, a row's matches must equal those of the row before, or follow them".into(),
        )),
        None => Ok(()),
    }
}
