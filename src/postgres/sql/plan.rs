//! The pieces of a query, each with the plan that it must get.

use super::{RealTable, array};
use crate::engine::ScanPlan;
use crate::engine::config::ScanKind;
use crate::workload::Direction;
use crate::workload::probes::Probe;

/// A query, and those of its plan's nodes that decide how it reads, from the top down.
pub struct Rows {
    pub sql: String,
    pub nodes: Vec<String>,
}

impl Rows {
    pub fn joined(sql: String, join: &str, outer: Vec<String>, inner: String) -> Self {
        Self { sql, nodes: [vec![join.into()], outer, vec![inner]].concat() }
    }
}

/// The planner's switches hold for a whole query, so this is what they must allow.
#[derive(Clone, Copy)]
pub struct Kinds {
    pub index: bool,
    pub index_only: bool,
    pub bitmap: bool,
    pub is_join: bool,
}

pub struct Scan<'a> {
    pub plan: &'a ScanPlan,
    pub table: &'a RealTable,
    pub kinds: Kinds,
}

impl Scan<'_> {
    fn is_backward(&self) -> bool {
        self.plan.index.direction() == Direction::Backward
    }

    fn is_parallel(&self) -> bool {
        self.plan.scan.parallel_workers > 0
    }

    /// Its node, in EXPLAIN's words.
    pub fn node(&self) -> String {
        let kind = match self.plan.scan.kind {
            ScanKind::Index if self.plan.consumer.all_visible.is_some() => "Index Only Scan",
            kind => kind.node_name(),
        };
        format!("{}{kind} on {}", if self.is_parallel() { "Parallel " } else { "" }, self.table.name)
    }

    /// Using the padding keeps a scan from becoming index-only. A join passes on only a bit of it.
    pub fn padding(&self, alias: &str) -> String {
        match self.plan.consumer.all_visible {
            Some(_) => "false".into(),
            None if self.kinds.is_join => format!("{alias}pad IS NULL"),
            None => "pad".into(),
        }
    }

    /// The lowest and the highest key of a probe.
    fn keys(&self, probe: Probe) -> [i64; 2] {
        let lowest = if self.is_backward() { self.plan.index.rows - probe.range().end } else { probe.first } as i64;
        match probe.entries {
            0 => [2 * lowest - 1; 2],
            entries => [2 * lowest, 2 * (lowest + entries as i64 - 1)],
        }
    }

    /// The bounds and the limit are expressions. Without bounds it scans the whole index.
    fn select(&self, bounds: Option<[&str; 2]>, limit: Option<&str>) -> String {
        let kind = self.plan.scan.kind;
        let mut sql = format!("SELECT k, {} AS pad FROM {}", self.padding(""), self.table.name);
        if let Some([low, high]) = bounds
            && kind != ScanKind::Sequential
        {
            sql += &format!(" WHERE k BETWEEN {low} AND {high}");
        }
        if kind == ScanKind::Bitmap && self.kinds.index {
            // Only a bitmap can serve an OR, and this arm reads no page.
            sql += " OR k = ANY ('{}')";
        }
        if kind == ScanKind::Index && !self.is_parallel() {
            sql += if self.is_backward() { " ORDER BY k DESC" } else { " ORDER BY k" };
        }
        sql.extend(limit.map(|limit| format!(" LIMIT {limit}")));
        sql
    }

    /// Keeps the rows that `consumer.filter` passes. They are known by their distance from the scan's first key.
    fn filtered(&self, select: String, [low, high]: [&str; 2]) -> String {
        let share = self.plan.consumer.passing_share();
        let place = if self.is_backward() { format!("({high} - k) / 2") } else { format!("(k - {low}) / 2") };
        match self.plan.consumer.filter < 1.0 {
            true => format!(
                "SELECT * FROM ({select}) scan\n  WHERE floor(({place} + 1) * {share}::float8) > floor({place} * {share}::float8)"
            ),
            false => select,
        }
    }

    pub fn once(&self, probe: Probe) -> Rows {
        let [low, high] = self.keys(probe).map(|key| key.to_string());
        let is_ordered = self.plan.scan.kind == ScanKind::Index && !self.is_parallel();
        let needs_bounds = probe.entries < self.plan.index.rows || !is_ordered;
        let limit = probe.limit().map(|rows| rows.to_string());
        let sql = self.filtered(self.select(needs_bounds.then_some([&low, &high]), limit.as_deref()), [&low, &high]);
        if !self.is_parallel() {
            return Rows { sql, nodes: vec![self.node()] };
        }
        // The processes count their rows, so that few pass through Gather.
        Rows { sql: format!("SELECT count(pad) FROM ({sql}) scan"), nodes: vec!["Gather".into(), self.node()] }
    }

    /// The arrays of the probes' lowest keys, highest keys and limits.
    fn arrays(&self, probes: &[Probe]) -> [String; 3] {
        let limit = |probe: &Probe| probe.limit().map_or("NULL".into(), |rows| rows.to_string());
        let keys = |end: usize| array(probes.iter().map(|probe| self.keys(*probe)[end]));
        [keys(0), keys(1), array(probes.iter().map(limit))]
    }

    /// The inner side of a nested loop, whose outer side is called `probe`.
    fn lateral(&self) -> String {
        let bounds = ["probe.low", "probe.high"];
        format!("LATERAL ({}) scan", self.filtered(self.select(Some(bounds), Some("probe.taken")), bounds))
    }

    /// A nested loop whose outer side reads nothing.
    pub fn rescanned(&self, probes: &[Probe]) -> Rows {
        let arrays = self.arrays(probes).join(", ");
        let sql = format!("SELECT scan.* FROM unnest({arrays}) probe(low, high, taken),\n  {}", self.lateral());
        Rows::joined(sql, "Nested Loop", Vec::new(), self.node())
    }

    /// A nested loop, in which the outer side's nth row makes the nth probe.
    pub fn probed_by(&self, outer: Rows, probes: &[Probe]) -> Rows {
        let [lows, highs, limits] = self.arrays(probes);
        let sql = format!(
            "SELECT scan.k, scan.pad OR probe.pad AS pad FROM (
  SELECT pad, ({lows})[n] AS low, ({highs})[n] AS high, ({limits})[n] AS taken
  FROM (SELECT pad, (row_number() OVER ())::int AS n FROM ({}) rows) rows OFFSET 0) probe,
  {}",
            outer.sql,
            self.lateral()
        );
        Rows::joined(sql, "Nested Loop", outer.nodes, self.node())
    }
}
