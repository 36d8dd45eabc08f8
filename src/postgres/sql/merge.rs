//! Merge joins. Both sides must come in the order of a stored column, so the probes become the values of that column.

use super::plan::{Rows, Scan};
use super::refusals::refuse_any;
use super::{RealTable, array};
use crate::base::error::Result;
use crate::engine::ScanPlan;
use crate::engine::config::{ImpliedMerge, Restore, ScanKind};
use crate::workload::Direction;
use crate::workload::probes::Probe;

/// The value that a probe looks for. No entry has an odd one.
fn key_of(probe: &Probe) -> i64 {
    2 * probe.first as i64 - i64::from(probe.entries == 0)
}

fn check(plan: &ScanPlan, table: &RealTable) -> Result<()> {
    refuse_any([
        (table.scans > 1, "a merge join on a table that another scan uses too"),
        (plan.scan.kind != ScanKind::Index, "a merge join on a bitmap or sequential scan"),
        (plan.index.direction() == Direction::Backward, "a merge join on a backward scan"),
        (plan.scan.entries.is_some(), "a merge join on a scan with `scan.entries`"),
        (plan.scan.from.is_some(), "a merge join on a scan with `scan.from`"),
        (plan.consumer.scans() > 1, "a merge join that begins at random keys"),
        (plan.consumer.filter < 1.0, "a merge join on a scan with `consumer.filter`"),
    ])
}

/// The nth entry gets the nth probe's value.
pub fn prepare_outer(plan: &ScanPlan, table: &mut RealTable, probes: &[Probe]) -> Result<()> {
    check(plan, table)?;
    let keys = probes.iter().map(key_of).chain(std::iter::repeat(probes.last().map_or(0, key_of)));
    table.merge_keys = Some(keys.take(plan.index.rows as usize).collect());
    Ok(())
}

/// The entries that match one probe get its value, and each of the others a value of its own.
pub fn prepare_inner(plan: &ScanPlan, table: &mut RealTable, probes: &[Probe], is_semi_join: bool) -> Result<()> {
    check(plan, table)?;
    let takes =
        |probe: &Probe| if is_semi_join { probe.entries.min(1)..=probe.entries } else { probe.entries..=probe.entries };
    let stops_early = probes.iter().any(|probe| !takes(probe).contains(&probe.taken));
    refuse_any([(stops_early, "a merge join that takes only some of a row's matches")])?;
    let mut keys: Vec<i64> = (0..plan.index.rows as i64).map(|entry| 2 * entry).collect();
    for probe in probes {
        keys[probe.first as usize..probe.range().end as usize].fill(key_of(probe));
    }
    table.merge_keys = Some(keys);
    Ok(())
}

/// The probes that make a scan of `taken` entries go back as an implied merge join does: each key comes twice.
pub fn restoring_probes(merge: ImpliedMerge, taken: u64) -> Vec<Probe> {
    let twice = |Restore { at, to }| {
        // The join has read one entry past the matches when it goes back.
        let first = to.saturating_sub(1);
        let entries = at - 1 - first;
        [Probe { first, entries, taken: entries }; 2]
    };
    let restores = merge.restores(taken).flat_map(twice);
    restores.chain([Probe { first: taken - 1, entries: 0, taken: 0 }]).collect()
}

/// An outer side that reads nothing.
pub fn listed(probes: &[Probe]) -> Rows {
    let sql = format!("SELECT g, false AS pad FROM unnest({}) g ORDER BY g", array(probes.iter().map(key_of)));
    Rows { sql, nodes: vec!["Sort".into()] }
}

pub fn outer(scan: &Scan, probe: Probe) -> Rows {
    let limit = probe.limit().map_or(" OFFSET 0".into(), |rows| format!(" LIMIT {rows}"));
    let sql = format!("SELECT g, {} AS pad FROM {} ORDER BY g{limit}", scan.padding(""), scan.table.name);
    Rows { sql, nodes: vec![scan.node()] }
}

pub fn join(outer: Rows, inner: &Scan, is_semi_join: bool) -> Rows {
    let (rows, table, padding) = (outer.sql, &inner.table.name, inner.padding("scan."));
    let sql = if is_semi_join {
        format!("SELECT * FROM ({rows}) probe\n  WHERE EXISTS (SELECT FROM {table} scan WHERE scan.g = probe.g)")
    } else {
        // The planner cannot swap the sides of an outer join that has a condition which it cannot merge on.
        format!(
            "SELECT probe.pad OR {padding} AS pad FROM ({rows}) probe
  LEFT JOIN {table} scan ON scan.g = probe.g AND scan.k - probe.g >= 0"
        )
    };
    Rows::joined(sql, "Merge Join", outer.nodes, inner.node())
}
