//! The `[[join]]` entries: the inner scans of the top-level backend.

use super::{Point, TableSpec};
use crate::base::error::{Error, Result};
use crate::base::format::plural;
use crate::base::input::text;
use crate::base::limits;
use crate::engine::config::{Consumer, Join, JoinKind, JoinSettings, JoinVolume, ScanKind, ScanSettings, Setup};
use crate::scenario::{FileName, JoinEntry, Loader, ProbeSource};
use crate::workload::probes::{Keys, Probe, ProbeList, ProbeSettings, Probes};

impl Point {
    pub(super) fn add_join(&mut self, entry: &JoinEntry, loader: &Loader) -> Result<()> {
        if self.setup.joins.len() == limits::JOINS {
            return Err(Error::of_key("kind", format!("a query is limited to {} joins", limits::JOINS)));
        }
        let (settings, scan, table) = (entry.settings.clone(), entry.inner.scan.clone(), entry.inner.table(loader)?);
        let consumer = Consumer { all_visible: entry.inner.consumer.all_visible, ..Consumer::default() };
        check_scan(&settings, &scan)?;
        scan.check(self.index_of(&table), &consumer)?;
        let inner_rows = scan.entries_in_range(self.index_of(&table).rows());
        let probes = match &entry.probes {
            ProbeSource::Drawn(probes) => {
                check_drawn(probes, settings.kind, inner_rows)?;
                Probes::Drawn(probes.clone())
            }
            ProbeSource::File(file) => {
                let list = loader.probes(file)?;
                check_listed(&list, settings.kind, inner_rows).map_err(|(probe, cause)| {
                    Error::at_line(&text::display_name(file.path()), list.lines[probe], cause)
                })?;
                self.fit_outer_to_list(&list, file, loader);
                Probes::Listed(list)
            }
        };
        let has_own_table = table.own().is_some();
        let mut join = Join { settings, probes, has_own_table, scan, consumer, expected: JoinVolume::default() };
        join.expected =
            join.volume(outer_rows(&self.table, &self.setup), self.setup.consumer.scans() as f64, inner_rows);
        let fits = join.expected.probes <= limits::SCANS as f64 && join.expected.entries_read <= limits::ROWS as f64;
        Error::unless(fits, "probes", || {
            format!(
                "a join is limited to {} outer rows and {} inner entries; try `consumer.limit`",
                limits::SCANS,
                limits::ROWS
            )
        })?;
        self.setup.joins.push(join);
        self.join_tables.push(table);
        Ok(())
    }

    /// A file has a line for each outer row. If it has too few, the first join's outer scan stops with it.
    fn fit_outer_to_list(&mut self, list: &ProbeList, file: &FileName, loader: &Loader) {
        let (setup, lines) = (&mut self.setup, list.probes.len() as u64);
        if outer_rows(&self.table, setup) / setup.consumer.scans() as f64 <= lines as f64 + 0.5 {
            return;
        }
        let consequence = if setup.joins.is_empty() {
            setup.consumer.stop_after = Some(setup.consumer.entries_for(lines));
            "the outer scan stops there"
        } else {
            "later rows are not joined"
        };
        loader.warn(format!("{} has probes for only {}, so {consequence}", file.written, plural(lines, "outer row")));
    }
}

/// The rows that can be expected to reach the next join, in the whole run.
fn outer_rows(main: &TableSpec, setup: &Setup) -> f64 {
    let scanned = setup.consumer.planned_rows(setup.scan.entries_in_range(main.index.rows()));
    let scans = setup.consumer.scans();
    let passing = (setup.consumer.passing(scanned / scans) * scans) as f64;
    setup.joins.last().map_or(passing, |join| join.expected.output_rows)
}

fn check_scan(join: &JoinSettings, scan: &ScanSettings) -> Result<()> {
    let is_merge = join.kind == JoinKind::Merge;
    Error::unless(scan.parallel_workers == 0, "scan.parallel_workers", || {
        "an inner scan cannot be parallel; give the outer scan workers, and each runs the whole join".into()
    })?;
    Error::unless(!is_merge || scan.kind == ScanKind::Index, "scan.kind", || {
        "the inner side of a merge join must be an index scan".into()
    })?;
    Error::unless(scan.kind != ScanKind::Sequential, "scan.kind", || {
        "the inner side of a nested loop must be an index scan or a bitmap scan".into()
    })?;
    Error::unless(is_merge || scan.entries.is_none(), "scan.entries", || {
        "in a nested loop, `probes.entries` gives the size of each key range".into()
    })?;
    Error::unless(scan.from.is_none(), "scan.from", || "a join's probes say where its inner scan begins".into())?;
    Error::unless(is_merge || !join.skip_mark_restore, "skip_mark_restore", || {
        "only a merge join has marks; for a nested loop that stops at the first match, set `probes.taken = 1`".into()
    })
}

fn check_drawn(probes: &ProbeSettings, kind: JoinKind, index_rows: u64) -> Result<()> {
    let is_merge = kind == JoinKind::Merge;
    let distributions = [
        ("probes.entries", Some(&probes.entries)),
        ("probes.taken", probes.taken.as_ref()),
        ("probes.gap", Some(&probes.gap)),
    ];
    for (key, distribution) in distributions {
        Error::unless(distribution.is_none_or(|given| given.is_ordered()), key, || "`min` is above `max`".into())?;
    }
    Error::unless(probes.entries.least() <= index_rows, "probes.entries", || {
        format!("the inner index has only {index_rows} entries")
    })?;
    Error::unless(probes.taken.as_ref().is_none_or(|taken| taken.least() > 0), "probes.taken", || {
        "a join takes at least one of the matches; for outer rows without any, let `entries` be 0".into()
    })?;
    Error::unless(!is_merge || probes.keys != Some(Keys::Random), "probes.keys", || {
        "a merge join's keys must be \"ascending\"".into()
    })?;
    Error::unless(is_merge || probes.keys == Some(Keys::Ascending) || probes.gap.mean() == 0.0, "probes.gap", || {
        "a `gap` needs `keys = \"ascending\"`".into()
    })
}

/// Gives the place of the first probe that does not fit, and why.
fn check_listed(list: &ProbeList, kind: JoinKind, index_rows: u64) -> Result<(), (usize, String)> {
    if let Some(number) = list.probes.iter().position(|probe| probe.range().end > index_rows) {
        return Err((
            number,
            format!("these matches reach past the inner scan's {index_rows} entries, which count from 0"),
        ));
    }
    let goes_back = |pair: &[Probe]| pair[1].first < pair[0].range().end && pair[1].range() != pair[0].range();
    match list.probes.windows(2).position(goes_back) {
        Some(before) if kind == JoinKind::Merge => Err((
            before + 1,
            "in a merge join, a row's matches must equal those of the row before, or follow them".into(),
        )),
        _ => Ok(()),
    }
}
