//! A statement's plan from the server, and how that uses each of its scans.

use serde_json::Value as Json;

use super::database::Database;
use crate::postgres::plan::{Node, Role, ScanNode, Statement, Usage};

/// Nodes that return one row for each that they take.
const PASSING: [&str; 7] = ["Limit", "Result", "Gather", "Gather Merge", "Subquery Scan", "LockRows", "Materialize"];

pub struct Explained {
    pub plan: Statement,
    /// The blocks that the statement read from TOAST tables and their indexes, if it ran.
    pub toast_reads: f64,
}

/// A node with the plan around it.
#[derive(Clone, Copy)]
pub struct ScanInPlan<'a> {
    plan: &'a Statement,
    pub node: &'a Node,
}

impl Explained {
    /// The statement is psql's variable `query`. It goes through a cursor, which refuses several statements before it
    /// runs any, and keeps psql from reading its semicolons and backslashes.
    pub fn of(database: &Database, options: &str) -> Result<Self, String> {
        let sql = format!(
            "SELECT set_config('prefetchsim.query', :'query', false) AS ignored \\gset
             DO $$ DECLARE plan text; BEGIN
                 BEGIN SET track_io_timing = on; EXCEPTION WHEN insufficient_privilege THEN END;
                 FOR plan IN EXECUTE 'EXPLAIN (FORMAT JSON, VERBOSE{options}) ' || current_setting('prefetchsim.query') LOOP
                     PERFORM set_config('prefetchsim.plan', plan, false);
                 END LOOP;
                 PERFORM set_config('prefetchsim.toast', coalesce(sum(
                     pg_stat_get_xact_blocks_fetched(oid) - pg_stat_get_xact_blocks_hit(oid)), 0)::text, false)
                 FROM pg_class WHERE relnamespace = 'pg_toast'::regnamespace AND oid >= 16384;
             END $$;
             SELECT format('[%s, %s]', current_setting('prefetchsim.plan'), current_setting('prefetchsim.toast'))"
        );
        let several =
            |cause: String| if cause.contains("multi-query") { "--query takes one statement".into() } else { cause };
        let (plans, toast_reads): (Json, f64) = database.json(&sql).map_err(several)?;
        Ok(Self { plan: Statement::of("the plan", 1, &plans[0]).map_err(|error| error.to_string())?, toast_reads })
    }

    pub fn scans(&self) -> impl DoubleEndedIterator<Item = ScanInPlan<'_>> {
        self.plan.nodes.iter().filter(|node| node.scan.is_some()).map(|node| ScanInPlan { plan: &self.plan, node })
    }

    /// The scan of that alias, table or index, or else any. Of several, it is the one that reads most.
    pub fn choose(&self, wanted: Option<&str>) -> Result<ScanInPlan<'_>, String> {
        let mut names: Vec<&str> = self.scans().filter_map(|scan| scan.node.alias.as_deref()).collect();
        names.dedup();
        let refusal = match self.scans().next() {
            None => "the plan has no index, bitmap or sequential scan of a table".into(),
            Some(_) => {
                format!("the plan has no scan of `{}`; it scans {}", wanted.unwrap_or_default(), names.join(", "))
            }
        };
        let named = self.scans().filter(|scan| wanted.is_none_or(|name| scan.is_named(name)));
        // On a warm cache nothing may have been read, and then the buffers that it used decide.
        let size = |scan: &ScanInPlan| (scan.usage().reads, scan.usage().hits, scan.planned_cost());
        named.rev().max_by(|a, b| size(a).partial_cmp(&size(b)).unwrap_or(std::cmp::Ordering::Equal)).ok_or(refusal)
    }
}

/// Is the child scanned anew for each of its parent's outer rows?
fn is_rescanned((child, parent): (&Node, &Node)) -> bool {
    child.role == Role::SubPlan && !child.is_hashed || child.role == Role::Inner && parent.is_nested_loop()
}

fn passes_each_row(node: &Node) -> bool {
    PASSING.contains(&node.name.as_str())
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl<'a> ScanInPlan<'a> {
    pub fn kind(self) -> ScanNode {
        self.node.scan.unwrap_or(ScanNode::Sequential)
    }

    pub fn title(self) -> String {
        format!("{} on {}", self.node.name, self.node.relation.as_deref().unwrap_or_default())
    }

    fn subplans(self) -> impl Iterator<Item = &'a Node> {
        self.plan.children(self.node).filter(|child| child.is_subplan())
    }

    /// The node that names its index. A bitmap that is made from several has none.
    pub fn index_node(self) -> Option<&'a Node> {
        let inputs = self.plan.inputs(self.node);
        [self.node].into_iter().chain(inputs).find(|node| node.index.is_some())
    }

    fn index_name(self) -> Option<&'a str> {
        self.index_node()?.index.as_deref()
    }

    /// Quoted, and with the schema.
    pub fn table_and_index(self) -> [Option<String>; 2] {
        let qualified = |name: Option<&str>| Some(format!("{}.{}", quoted(self.node.schema.as_ref()?), quoted(name?)));
        [self.node.relation.as_deref(), self.index_name()].map(qualified)
    }

    fn is_named(self, wanted: &str) -> bool {
        let (schema, wanted) =
            (format!("{}.", self.node.schema.as_deref().unwrap_or_default()), wanted.replace('"', ""));
        let names = [self.node.alias.as_deref(), self.node.relation.as_deref(), self.index_name()];
        names
            .into_iter()
            .flatten()
            .any(|name| name.eq_ignore_ascii_case(wanted.strip_prefix(&schema).unwrap_or(&wanted)))
    }

    /// Of the scan and its index, without its subplans.
    pub fn usage(self) -> Usage {
        self.subplans().fold(self.node.total, |usage, subplan| usage.less(subplan.total))
    }

    /// The processes that share one loop of it.
    pub fn sharing_processes(self) -> f64 {
        if self.node.is_parallel { self.node.team } else { 1.0 }
    }

    /// Each node with its parent, as far as rows pass as they come within one loop.
    fn streaming_steps(self) -> impl Iterator<Item = (&'a Node, &'a Node)> {
        self.plan.way_up(self.node).take_while(|&(child, parent)| {
            !parent.is_blocking() && !parent.modifies_a_table() && !child.is_subplan() && !is_rescanned((child, parent))
        })
    }

    /// The first Limit that can stop the scan, after its input.
    fn limit(self) -> Option<(&'a Node, &'a Node)> {
        self.streaming_steps().find(|(_, parent)| parent.name == "Limit")
    }

    pub fn has_limit(self) -> bool {
        self.limit().is_some()
    }

    /// Is there a Limit that counts just the scan's rows?
    pub fn has_limit_on_own_rows(self) -> bool {
        let mut between = self.streaming_steps().take_while(|(_, parent)| parent.name != "Limit");
        self.has_limit() && between.all(|(_, parent)| passes_each_row(parent) && !parent.has_filter)
    }

    pub fn is_merged(self) -> bool {
        self.streaming_steps().any(|(_, parent)| parent.is_merge_join())
    }

    /// Is it the inner side of a nested loop that is a semi-join or an anti-join?
    pub fn stops_at_first_match(self) -> bool {
        self.plan.way_up(self.node).next().is_some_and(|step| is_rescanned(step) && step.1.stops_at_first_match())
    }

    /// Are its rows only passed on, sorted or aggregated?
    pub fn is_alone(self) -> bool {
        let is_plain = |node: &Node| passes_each_row(node) || node.is_aggregate() || node.name == "Sort";
        self.plan.way_up(self.node).all(|(_, parent)| parent.children.len() == 1 && is_plain(parent))
            && self.subplans().next().is_none()
    }

    /// The share of its rows that the planner expects a LIMIT to take.
    pub fn planned_share(self) -> f64 {
        self.limit().map_or(1.0, |(input, limit)| (limit.planned_rows / input.planned_rows.max(1.0)).min(1.0))
    }

    /// The loops of all processes, counting a parallel scan's as one. They are the planner's if it has not run.
    pub fn loops(self) -> f64 {
        if self.plan.has_run {
            return (self.node.loops / self.sharing_processes()).ceil();
        }
        let runs_each_time = |(child, _): &(&Node, &Node)| child.role != Role::InitPlan && child.name != "Materialize";
        let mut steps = self.plan.way_up(self.node).take_while(runs_each_time);
        let Some((_, parent)) = steps.find(|step| is_rescanned(*step)) else { return 1.0 };
        let outer = self.plan.children(parent).find(|child| child.role == Role::Outer && parent.is_nested_loop());
        let above = Self { node: parent, ..self };
        (outer.unwrap_or(parent).planned_rows * parent.team * above.planned_share() * above.loops()).ceil().max(1.0)
    }

    fn planned_cost(self) -> f64 {
        let for_each_row = self.subplans().filter(|subplan| subplan.role == Role::SubPlan);
        let subplan_cost: f64 = for_each_row.map(|subplan| subplan.total_cost * self.node.planned_rows).sum();
        (self.node.total_cost - subplan_cost).max(0.0) * self.planned_share() * self.loops()
    }
}
