//! A statement's plan from the server, and the scans in it.

use serde_json::Value as Json;

use super::psql::Psql;
use crate::import::plan::ScanNode;

/// Nodes that return one row for each that they take.
const PASSING: [&str; 7] = ["Limit", "Result", "Gather", "Gather Merge", "Subquery Scan", "LockRows", "Materialize"];

pub struct Plan {
    tree: Json,
    /// The blocks that the statement read from TOAST tables and their indexes, if it ran.
    pub toast_reads: f64,
}

/// The nodes from the root of a plan down to a scan of a table.
pub struct Path<'a>(Vec<&'a Json>);

impl Plan {
    /// The statement is psql's variable `query`. It goes through a cursor, which refuses several statements before it
    /// runs any, and keeps psql from reading its semicolons and backslashes.
    pub fn explain(psql: &Psql, options: &str) -> Result<Self, String> {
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
        let (mut plans, toast_reads): (Json, f64) = psql.json(&sql).map_err(several)?;
        Ok(Self { tree: plans.get_mut(0).map(Json::take).unwrap_or_default(), toast_reads })
    }

    pub fn root(&self) -> &Json {
        &self.tree["Plan"]
    }

    pub fn elapsed_ms(&self) -> Option<f64> {
        self.tree["Execution Time"].as_f64()
    }

    pub fn scans(&self) -> Vec<Path<'_>> {
        let (mut found, mut open) = (Vec::new(), vec![vec![self.root()]]);
        while let Some(path) = open.pop() {
            let node = path[path.len() - 1];
            open.extend(children(node).iter().rev().map(|child| [&path[..], &[child]].concat()));
            found.extend(ScanNode::named(name(node)).map(|_| Path(path)));
        }
        found
    }

    /// The scan of that alias, table or index, or else any. Of several, it is the one that reads most.
    pub fn choose(&self, wanted: Option<&str>) -> Result<Path<'_>, String> {
        let scans = self.scans();
        let mut names: Vec<&str> = scans.iter().filter_map(|path| path.scan()["Alias"].as_str()).collect();
        names.dedup();
        let refusal = match wanted {
            _ if scans.is_empty() => "the plan has no index, bitmap or sequential scan of a table".into(),
            wanted => {
                format!("the plan has no scan of `{}`; it scans {}", wanted.unwrap_or_default(), names.join(", "))
            }
        };
        let named = scans.into_iter().filter(|path| wanted.is_none_or(|name| path.is_named(name)));
        // On a warm cache nothing may have been read, and then the buffers that it used decide.
        let size = |path: &Path| (path.own("Shared Read Blocks"), path.own("Shared Hit Blocks"), path.planned_cost());
        named.rev().max_by(|a, b| size(a).partial_cmp(&size(b)).unwrap_or(std::cmp::Ordering::Equal)).ok_or(refusal)
    }
}

fn name(node: &Json) -> &str {
    node["Node Type"].as_str().unwrap_or_default()
}

fn children(node: &Json) -> &[Json] {
    node["Plans"].as_array().map_or(&[], Vec::as_slice)
}

pub fn figure(node: &Json, key: &str) -> f64 {
    node[key].as_f64().unwrap_or(0.0)
}

/// Does it take all of its input before it returns a row? A GroupAggregate does not.
fn is_blocking(node: &Json) -> bool {
    ["Sort", "Hash", "ModifyTable"].contains(&name(node)) || node.get("Strategy").is_some_and(|how| how != "Sorted")
}

fn is_subplan(node: &Json) -> bool {
    node.get("Subplan Name").is_some()
}

/// Is the child scanned anew for each of its parent's outer rows?
fn is_rescanned(parent: &Json, child: &Json) -> bool {
    let hashed = format!("hashed {}", child["Subplan Name"].as_str().unwrap_or_default());
    let is_hashed = || {
        parent
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, value)| key != "Plans" && value.to_string().contains(&hashed))
    };
    match child["Parent Relationship"].as_str() {
        Some("SubPlan") => !is_hashed(),
        Some("Inner") => name(parent) == "Nested Loop",
        _ => false,
    }
}

pub fn quoted(name: &Json) -> Option<String> {
    name.as_str().map(|name| format!("\"{}\"", name.replace('"', "\"\"")))
}

impl<'a> Path<'a> {
    pub fn scan(&self) -> &'a Json {
        self.0[self.0.len() - 1]
    }

    pub fn node(&self) -> ScanNode {
        ScanNode::named(name(self.scan())).unwrap_or(ScanNode::Sequential)
    }

    pub fn title(&self) -> String {
        format!("{} on {}", name(self.scan()), self.scan()["Relation Name"].as_str().unwrap_or_default())
    }

    /// The node that names its index. A bitmap that is made from several has none.
    pub fn index_node(&self) -> Option<&'a Json> {
        let candidates =
            [self.scan()].into_iter().chain(children(self.scan()).iter().filter(|child| !is_subplan(child)));
        candidates.into_iter().find(|node| node.get("Index Name").is_some())
    }

    /// Quoted, and with the schema.
    pub fn table_and_index(&self) -> [Option<String>; 2] {
        let qualified = |name: &Json| Some(format!("{}.{}", quoted(&self.scan()["Schema"])?, quoted(name)?));
        [qualified(&self.scan()["Relation Name"]), self.index_node().and_then(|node| qualified(&node["Index Name"]))]
    }

    fn is_named(&self, wanted: &str) -> bool {
        let scan = self.scan();
        let schema = format!("{}.", scan["Schema"].as_str().unwrap_or_default());
        let wanted = wanted.replace('"', "");
        let names = [&scan["Alias"], &scan["Relation Name"]]
            .into_iter()
            .chain(self.index_node().map(|node| &node["Index Name"]));
        names
            .filter_map(Json::as_str)
            .any(|name| name.eq_ignore_ascii_case(wanted.strip_prefix(&schema).unwrap_or(&wanted)))
    }

    /// A total of the scan and its index, without its subplans.
    pub fn own(&self, key: &str) -> f64 {
        let subplans = children(self.scan()).iter().filter(|child| is_subplan(child));
        (figure(self.scan(), key) - subplans.map(|child| figure(child, key)).sum::<f64>()).max(0.0)
    }

    /// The time of all its loops in one process, without its subplans.
    pub fn own_elapsed_ms(&self) -> f64 {
        let total = |node: &Json| figure(node, "Actual Total Time") * figure(node, "Actual Loops");
        let subplans = children(self.scan()).iter().filter(|child| is_subplan(child));
        (total(self.scan()) - subplans.map(total).sum::<f64>()).max(0.0) / self.processes()
    }

    /// The processes under its Gather, as launched or else as planned.
    pub fn processes(&self) -> f64 {
        let workers = |key: &str| self.0.iter().find_map(|above| above[key].as_f64());
        1.0 + workers("Workers Launched").or(workers("Workers Planned")).unwrap_or(0.0)
    }

    /// Each parent with its child, from the scan upwards.
    fn steps(&self) -> impl Iterator<Item = (&'a Json, &'a Json)> {
        self.0.windows(2).rev().map(|pair| (pair[0], pair[1]))
    }

    /// The steps along which rows pass as they come, within one loop.
    fn streaming_steps(&self) -> impl Iterator<Item = (&'a Json, &'a Json)> {
        self.steps()
            .take_while(|(parent, child)| !is_blocking(parent) && !is_subplan(child) && !is_rescanned(parent, child))
    }

    /// The first Limit that can stop the scan, with its input, and whether that has just the scan's rows.
    pub fn limit(&self) -> Option<(&'a Json, &'a Json, bool)> {
        let (limit, input) = self.streaming_steps().find(|(parent, _)| name(parent) == "Limit")?;
        let mut between = self.streaming_steps().take_while(|(parent, _)| name(parent) != "Limit");
        Some((
            limit,
            input,
            between.all(|(parent, _)| PASSING.contains(&name(parent)) && parent.get("Filter").is_none()),
        ))
    }

    pub fn is_merged(&self) -> bool {
        self.streaming_steps().any(|(parent, _)| name(parent) == "Merge Join")
    }

    /// Is it the inner side of a nested loop that is a semi-join or an anti-join?
    pub fn stops_at_first_match(&self) -> bool {
        let is_such = |(parent, child): (&Json, &Json)| {
            is_rescanned(parent, child) && ["Semi", "Anti"].iter().any(|kind| parent["Join Type"] == *kind)
        };
        self.steps().next().is_some_and(is_such)
    }

    /// Are its rows only passed on, sorted or aggregated?
    pub fn is_alone(&self) -> bool {
        let is_plain = |(parent, _): (&Json, &Json)| {
            children(parent).len() == 1
                && (PASSING.contains(&name(parent)) || ["Aggregate", "Sort"].contains(&name(parent)))
        };
        self.steps().all(is_plain) && !children(self.scan()).iter().any(is_subplan)
    }

    /// The share of its rows that the planner expects a LIMIT to take.
    pub fn planned_share(&self) -> f64 {
        self.limit().map_or(1.0, |(limit, input, _)| {
            (figure(limit, "Plan Rows") / figure(input, "Plan Rows").max(1.0)).min(1.0)
        })
    }

    /// The loops of all processes, counting a parallel scan's as one. They are the planner's if it has not run.
    pub fn loops(&self) -> f64 {
        let sharing = if self.scan()["Parallel Aware"] == true { self.processes() } else { 1.0 };
        if let Some(loops) = self.scan()["Actual Loops"].as_f64() {
            return (loops / sharing).ceil();
        }
        let mut steps = (1..self.0.len()).rev().take_while(|place| {
            let child = self.0[*place];
            child["Parent Relationship"] != "InitPlan" && name(child) != "Materialize"
        });
        let Some(place) = steps.find(|place| is_rescanned(self.0[place - 1], self.0[*place])) else { return 1.0 };
        let (parent, above) = (self.0[place - 1], Path(self.0[..place].to_vec()));
        let outer = children(parent)
            .iter()
            .find(|child| child["Parent Relationship"] == "Outer" && name(parent) == "Nested Loop");
        let outer_rows = figure(outer.unwrap_or(parent), "Plan Rows") * above.processes();
        (outer_rows * above.planned_share() * above.loops()).ceil().max(1.0)
    }

    fn planned_cost(&self) -> f64 {
        let subplans = children(self.scan()).iter().filter(|child| child["Parent Relationship"] == "SubPlan");
        let subplan_cost: f64 =
            subplans.map(|child| figure(child, "Total Cost") * figure(self.scan(), "Plan Rows")).sum();
        (figure(self.scan(), "Total Cost") - subplan_cost).max(0.0) * self.planned_share() * self.loops()
    }
}
