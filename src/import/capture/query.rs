//! The scan in a statement's plan.

use serde_json::Value as Json;

use super::psql::Psql;
use crate::import::plan::ScanNode;

/// Nodes above a scan that pass its rows on as they come, and nodes that first take them all.
const PASSING: [&str; 5] = ["Limit", "Result", "Gather", "Gather Merge", "Subquery Scan"];
const BLOCKING: [&str; 2] = ["Aggregate", "Sort"];

pub struct PlannedScan {
    pub node: ScanNode,
    /// The names are quoted, and include their schema.
    pub table: String,
    pub index: Option<String>,
    pub alias: String,
    /// The server's own text of the index condition.
    pub condition: Option<String>,
    pub is_backward: bool,
    /// The rows that a LIMIT and its OFFSET take from the scan.
    pub limit: Option<u64>,
    /// With a filter, the planner's estimate of the rows that pass, for each process.
    pub filtered_rows: Option<f64>,
    pub parallel_workers: u64,
}

/// What EXPLAIN ANALYZE measured.
pub struct Analysis {
    pub elapsed_ms: f64,
    pub reads: f64,
    pub read_ms: Option<f64>,
    pub passing_share: Option<f64>,
    pub parallel_workers: Option<u64>,
}

/// The statement is psql's variable `query`. It goes through a cursor, which refuses several statements before it runs
/// any, and keeps psql from reading its semicolons and backslashes.
fn explain(psql: &Psql, options: &str) -> Result<Json, String> {
    let sql = format!(
        "SELECT set_config('prefetchsim.query', :'query', false) AS ignored \\gset
         DO $$ DECLARE plan text; BEGIN
             BEGIN SET track_io_timing = on; EXCEPTION WHEN insufficient_privilege THEN END;
             FOR plan IN EXECUTE 'EXPLAIN (FORMAT JSON, VERBOSE{options}) ' || current_setting('prefetchsim.query') LOOP
                 PERFORM set_config('prefetchsim.plan', plan, false);
             END LOOP;
         END $$;
         SELECT current_setting('prefetchsim.plan')"
    );
    let several =
        |cause: String| if cause.contains("multi-query") { "--query takes one statement".into() } else { cause };
    Ok(psql.json::<Json>(&sql).map_err(several)?[0].take())
}

/// The nodes from the root down to the scan, or the name of one that cannot be modelled.
fn path_to_scan(plan: &Json) -> Result<(Vec<&Json>, ScanNode), String> {
    let mut path = vec![&plan["Plan"]];
    loop {
        let node = path[path.len() - 1];
        let (name, children) =
            (node["Node Type"].as_str().unwrap_or_default(), node["Plans"].as_array().map_or(&[][..], Vec::as_slice));
        let refusal =
            |name: &str| Err(format!("the plan has a {name}, and only a single scan of one table can be modelled"));
        if let Some(subplan) = children.iter().find(|child| child.get("Subplan Name").is_some()) {
            return refusal(&format!("subplan ({})", subplan["Parent Relationship"].as_str().unwrap_or_default()));
        }
        match (ScanNode::named(name), children) {
            (Some(_), [child]) if child["Node Type"] != "Bitmap Index Scan" => {
                return refusal(child["Node Type"].as_str().unwrap_or_default());
            }
            (Some(scan), _) => return Ok((path, scan)),
            (None, [child]) if PASSING.contains(&name) || BLOCKING.contains(&name) => path.push(child),
            _ => return refusal(&format!("{name} node")),
        }
    }
}

pub fn plan(psql: &Psql, statement: &str) -> Result<PlannedScan, String> {
    let plan = explain(psql, "")?;
    let (path, node) = path_to_scan(&plan)?;
    let scan = path[path.len() - 1];
    let index_node = if node == ScanNode::Bitmap { &scan["Plans"][0] } else { scan };
    let quoted = |name: &Json| name.as_str().map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
    let qualified = |name: &Json| Some(format!("{}.{}", quoted(&scan["Schema"])?, quoted(name)?));
    if scan.get("Order By").is_some() {
        return Err("the plan has a nearest-neighbour scan, and only B-trees can be modelled".into());
    }
    let mut unblocked =
        path.iter().rev().take_while(|above| !BLOCKING.iter().any(|blocking| above["Node Type"] == *blocking));
    let limit = unblocked.any(|above| above["Node Type"] == "Limit").then(|| {
        written_limit(statement)
            .ok_or("the plan has a Limit node, and the statement does not give its one LIMIT as a plain number")
    });
    let workers =
        path.iter().find_map(|above| above["Workers Planned"].as_u64()).filter(|_| scan["Parallel Aware"] == true);
    Ok(PlannedScan {
        node,
        table: qualified(&scan["Relation Name"]).ok_or("the plan names no table")?,
        index: qualified(&index_node["Index Name"]),
        alias: quoted(&scan["Alias"]).ok_or("the plan names no table")?,
        condition: index_node["Index Cond"].as_str().map(String::from),
        is_backward: scan["Scan Direction"] == "Backward",
        limit: limit.transpose()?,
        filtered_rows: scan["Plan Rows"].as_f64().filter(|_| scan.get("Filter").is_some()),
        parallel_workers: workers.unwrap_or(0),
    })
}

/// A plan has only an estimate of a LIMIT, so it is read from the statement.
fn written_limit(statement: &str) -> Option<u64> {
    let code = statement.split('\'').step_by(2).collect::<Vec<_>>().join(" ").to_lowercase();
    let code =
        code.lines().filter_map(|line| line.split("--").next()).collect::<Vec<_>>().join(" ").replace([';', ')'], " ");
    let words: Vec<&str> = code.split_whitespace().collect();
    let number_after = |at: usize| {
        let is_whole =
            words.get(at + 2).is_none_or(|next| next.starts_with(char::is_alphabetic) || next.starts_with("/*"));
        match *words.get(at + 1)? {
            "row" | "rows" => Some(1),
            word => word.replace('_', "").parse::<u64>().ok().filter(|_| is_whole),
        }
    };
    let is_limit = |at: &usize| {
        words[*at] == "limit" || ["first", "next"].contains(&words[*at]) && *at > 0 && words[at - 1] == "fetch"
    };
    let [limit] = (0..words.len()).filter(is_limit).collect::<Vec<_>>()[..] else { return None };
    let offset = words.iter().position(|word| *word == "offset").map_or(Some(0), number_after)?;
    number_after(limit)?.checked_add(offset).filter(|rows| *rows > 0)
}

/// Runs the statement, in a read-only transaction.
pub fn analyze(psql: &Psql) -> Result<Analysis, String> {
    let plan = explain(psql, ", ANALYZE, BUFFERS, TIMING OFF")?;
    let (path, _) = path_to_scan(&plan)?;
    let scan = path[path.len() - 1];
    let figure = |key: &str| scan[key].as_f64();
    let rows = figure("Actual Rows").zip(figure("Rows Removed by Filter"));
    Ok(Analysis {
        elapsed_ms: plan["Execution Time"].as_f64().ok_or("the plan has no `Execution Time`")?,
        reads: figure("Shared Read Blocks").ok_or("the plan has no `Shared Read Blocks`")?,
        read_ms: figure("Shared I/O Read Time").or(figure("I/O Read Time")).filter(|ms| *ms > 0.0),
        passing_share: rows.map(|(passed, removed)| passed / (passed + removed)).filter(|share| share.is_finite()),
        parallel_workers: path.iter().find_map(|above| above["Workers Launched"].as_u64()),
    })
}

#[cfg(test)]
mod tests {
    use super::written_limit;

    #[test]
    fn a_limit_is_read_only_where_it_is_a_plain_number() {
        for (tail, rows) in [
            ("LIMIT 10;", Some(10)),
            ("limit 10 offset 5", Some(15)),
            ("OFFSET 5 ROWS FETCH FIRST 2 ROWS ONLY", Some(7)),
            ("fetch next row only", Some(1)),
            ("WHERE a = 'limit 3' LIMIT 4 -- limit 9", Some(4)),
            ("LIMIT 2 * 5", None),
            ("LIMIT $1", None),
        ] {
            assert_eq!(written_limit(&format!("SELECT * FROM t {tail}")), rows, "{tail}");
        }
    }
}
