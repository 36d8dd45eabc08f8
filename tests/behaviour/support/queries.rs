//! The recorded queries of `tests/data/queries`, each beside its simulation. The validation page uses this too.

use std::collections::HashMap;
use std::path::Path;

use prefetchsim::{Metrics, Run, Simulator};
use rayon::prelude::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/queries");

/// What `pg_sleep` took for each row, where `row_work` is `sleep`.
const SLEEP_NS: &str = "3000000";

pub type Row = HashMap<String, String>;

pub struct Query {
    row: Row,
    pub simulated: Metrics,
    /// For a join: the outer scan and the inner one.
    pub scans: Vec<Metrics>,
}

impl Query {
    pub fn text(&self, column: &str) -> &str {
        text(&self.row, column)
    }

    pub fn number(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap_or(0.0)
    }

    pub fn time_error(&self) -> f64 {
        (self.simulated.elapsed_ms / self.number("elapsed_ms") - 1.0).abs()
    }

    /// A trace lists only the pages that the index points to, so it cannot say whether the others were cached.
    pub fn is_determined(&self) -> bool {
        !(self.text("scan") == "sequential" && self.text("heap") == "trace" && self.text("limit").is_empty())
    }

    /// Whether the seven counters of EXPLAIN (IO) are right to their printed digits. For a join, both scans' must be,
    /// and their `Buffers` too.
    pub fn has_exact_counters(&self) -> bool {
        let [outer, inner] = &self.scans[..] else { return self.is_exact("", &self.simulated) };
        let reads = self.simulated.heap_blocks_read - self.simulated.closing_blocks_read;
        let is_exact = |prefix, m| self.is_exact(prefix, m) && self.has_exact_buffers(prefix, m);
        is_exact("outer_", outer) && is_exact("", inner) && reads as f64 == self.number("total_read")
    }

    fn has_exact_buffers(&self, prefix: &str, m: &Metrics) -> bool {
        let hits = m.heap_hits + m.index_hits - m.closing_hits - m.reset_hits;
        let reads = m.heap_blocks_read - m.closing_blocks_read - m.reset_blocks_read;
        let counters = [("hit", hits as f64), ("read", reads as f64), ("rows", m.rows as f64 / m.loops as f64)];
        counters.iter().all(|(column, ours)| (ours - self.number(&format!("{prefix}{column}"))).abs() <= 0.005_1)
    }

    fn is_exact(&self, prefix: &str, m: &Metrics) -> bool {
        let counters = [
            ("avg", m.mean_pinned),
            ("max", f64::from(m.peak_pinned)),
            ("capacity", f64::from(m.pin_capacity)),
            ("count", m.stream_reads as f64),
            ("waits", m.stream_waits as f64),
            ("size", m.stream_read_size),
            ("in_progress", m.mean_open_reads),
        ];
        counters.iter().all(|(column, ours)| (ours - self.number(&format!("{prefix}{column}"))).abs() <= 0.000_51)
    }
}

fn text<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).map_or("", String::as_str)
}

pub fn rows(file: &str) -> Vec<Row> {
    rows_at(&Path::new(FOLDER).join(file))
}

pub fn rows_at(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

/// The machines that have a profile without each table, and the files that they were fitted to.
pub const FITTED: [(&str, &[&str]); 3] = [
    ("query-vm-slow", &["slow-disk.csv"]),
    ("query-vm", &["timings.csv"]),
    ("second-vm", &["second/timings.csv", "second/joins.csv"]),
];

/// The file of a profile that was fitted as `machine` was, but to no run that uses `table`.
pub fn profile_without(machine: &str, table: &str) -> String {
    format!("{FOLDER}/without/{machine}/{table}.toml")
}

/// The runs that `machine` was fitted to, as it follows them.
pub fn fitted(machine: &str) -> Vec<Query> {
    recorded_on(machine, |_| machine.into())
}

/// The same runs, each as predicted by a profile that has not seen its table.
pub fn held_out(machine: &str) -> Vec<Query> {
    recorded_on(machine, |row| profile_without(machine, &row["table"]))
}

/// The runs of the unchanged stream that were recorded on `machine`, each simulated on the profile for its row.
pub fn recorded_on(machine: &str, profile: impl Fn(&Row) -> String + Sync) -> Vec<Query> {
    let (_, files) = FITTED.into_iter().find(|(name, _)| *name == machine).unwrap();
    let queries = files.iter().flat_map(|file| simulate_on(file, &profile, only_run));
    queries.filter(|query| query.text("rule") == "stock").collect()
}

fn only_run(scenario: &str) -> Run {
    Simulator::new().run_toml(scenario).unwrap().remove(0)
}

pub fn simulate(file: &str, machine: &str) -> Vec<Query> {
    simulate_with(file, machine, only_run)
}

/// `simulate` gives a scenario's only run.
pub fn simulate_with(file: &str, machine: &str, simulate: impl Fn(&str) -> Run + Sync) -> Vec<Query> {
    simulate_on(file, |_| machine.into(), simulate)
}

/// Rows of one `group` ran at the same time.
fn simulate_on(
    file: &str,
    profile: impl Fn(&Row) -> String + Sync,
    simulate: impl Fn(&str) -> Run + Sync,
) -> Vec<Query> {
    let (all, tables) = (rows(file), rows("tables.csv"));
    let groups: Vec<&[Row]> = all.chunk_by(|a, b| a.contains_key("group") && a["group"] == b["group"]).collect();
    let run = |group: &[Row]| {
        let clients = group[1..].iter().map(|row| format!("[[client]]\n{}", backend(row, Some(&group[0]), &tables)));
        let first =
            if group[0].contains_key("join") { join(&group[0], &tables) } else { backend(&group[0], None, &tables) };
        let machine = profile(&group[0]);
        let run =
            simulate(&format!("machine = '{machine}'\n{}{first}{}", server(&group[0]), String::from_iter(clients)));
        let scans: Vec<Metrics> = run.scans.into_iter().map(|scan| scan.metrics).collect();
        let metrics = [run.metrics].into_iter().chain(run.clients.into_iter().map(|client| client.metrics));
        let query = |(row, simulated)| Query { row, simulated, scans: scans.clone() };
        group.iter().cloned().zip(metrics).map(query).collect::<Vec<_>>()
    };
    groups.into_par_iter().flat_map_iter(run).collect()
}

fn server(row: &Row) -> String {
    let given = ["io_method", "effective_io_concurrency", "io_combine_limit"];
    let given = given.map(|key| format!("postgres.{key} = '{}'\n", row[key])).concat();
    let pool = match text(row, "io_workers") {
        "" => "postgres.io_min_workers = 2".into(),
        workers => format!("postgres.io_min_workers = {workers}\npostgres.io_max_workers = {workers}"),
    };
    // The delay was added to every read call, so no kernel cache stood before it.
    let direct_io = if row["delay_us"] == "0" { &row["direct_io"] } else { "on" };
    let row_ns = if row["row_work"] == "sleep" { SLEEP_NS } else { row.get("row_ns").map_or("0", String::as_str) };
    format!(
        "{given}{pool}\npostgres.direct_io = '{direct_io}'\npostgres.shared_buffers = '1GB'
        cpu.per_output_row = '{row_ns}ns'\n"
    )
}

/// The row's `table` is the inner side.
fn join(row: &Row, tables: &[Row]) -> String {
    let mut outer = row.clone();
    for (column, own) in [("table", "outer"), ("heap", "outer_heap"), ("limit", "outer_limit")] {
        outer.insert(column.into(), row[own].clone());
    }
    let (outer, inner) = (backend(&outer, None, tables), table_keys(row, tables));
    format!(
        "{outer}[[join]]\nkind = '{}'\nprobes.path = '{FOLDER}/probes/{}.csv.gz'\n{inner}",
        row["join"], row["probes"]
    )
}

fn table_keys(row: &Row, tables: &[Row]) -> String {
    let table = &row["table"];
    let pages = &tables.iter().find(|known| known["table"] == *table).unwrap()["heap_pages"];
    let heap = if row["delay_us"] != "0" && row["heap"] == "os" { "cold" } else { &row["heap"] };
    format!(
        "workload.path = '{FOLDER}/traces/{table}.csv.gz'\nworkload.heap_pages = {pages}
        cache = {{ heap = '{heap}', index = '{}' }}\n",
        row["index"]
    )
}

fn backend(row: &Row, first: Option<&Row>, tables: &[Row]) -> String {
    let (table, kind) = (&row["table"], row["scan"].trim_end_matches("-only"));
    let policy = match (text(row, "prefetch"), text(row, "rule")) {
        ("off", _) => "off".into(),
        (_, "stock") => "pg19".into(),
        (_, "built-in") => "proposal".into(),
        (_, rule @ "combine-backward") => format!("{FOLDER}/rules/{rule}.toml"),
        (_, rule) => format!("{FOLDER}/rules/{rule}.rhai"),
    };
    let mut keys = format!("policy = '{policy}'\nscan.kind = '{kind}'\nworkload.direction = '{}'\n", row["direction"]);
    if first.is_none_or(|first| first["table"] != *table) {
        keys += &table_keys(row, tables);
    }
    for (section, key) in [("scan", "entries"), ("scan", "parallel_workers"), ("consumer", "limit")] {
        keys.extend(
            Some(text(row, key)).filter(|value| !value.is_empty()).map(|value| format!("{section}.{key} = {value}\n")),
        );
    }
    keys + if row["scan"] == "index-only" { "consumer.all_visible = 'trace'\n" } else { "" }
}

/// Those of `query-vm`, held out. Here the device's batches show most plainly.
pub fn direct_io_uring_scans() -> Vec<Query> {
    let mut scans = held_out("query-vm");
    scans.retain(|query| query.text("direct_io") == "on" && query.text("io_method") == "io_uring");
    scans
}

pub fn median_errors_of_waits_and_distance(queries: &[Query]) -> [f64; 2] {
    let median_error = |column: &str, figure: fn(&Metrics) -> f64| {
        let error = |query: &Query| (figure(&query.simulated) / query.number(column) - 1.0).abs();
        median_and_p90(queries.iter().map(error).collect())[0]
    };
    [median_error("waits", |m| m.stream_waits as f64), median_error("avg", |m| m.mean_pinned)]
}

/// The median and the 90th percentile.
pub fn time_errors<'a>(queries: impl IntoIterator<Item = &'a Query>) -> [f64; 2] {
    median_and_p90(queries.into_iter().map(Query::time_error).collect())
}

pub fn median_and_p90(mut errors: Vec<f64>) -> [f64; 2] {
    errors.sort_by(f64::total_cmp);
    [0.5, 0.9].map(|share| errors[(share * (errors.len() - 1) as f64).round() as usize])
}

/// A query's time with a change, over its time without.
pub struct Effect {
    /// Such as the name of a changed rule.
    pub change: String,
    pub measured: f64,
    pub predicted: f64,
}

impl Effect {
    /// The unchanged stream comes first in each set of rows.
    pub fn all(queries: &[Query]) -> Vec<Self> {
        let sets = queries.chunk_by(|_, next| next.text("rule") != "stock");
        sets.flat_map(|set| set[1..].iter().map(|changed| Self::of(changed, &set[0]))).collect()
    }

    /// Where prefetching changed a query's time by over a quarter.
    pub fn of_prefetching(queries: &[Query]) -> Vec<Self> {
        const SAME_QUERY: [&str; 9] =
            ["table", "scan", "direction", "entries", "limit", "heap", "direct_io", "row_work", "probes"];
        let (on, off): (Vec<&Query>, Vec<&Query>) = queries.iter().partition(|query| query.text("prefetch") == "on");
        let effect = |on: &Query| {
            let off = off.iter().find(|off| SAME_QUERY.iter().all(|column| on.text(column) == off.text(column)))?;
            Some(Self::of(on, off))
        };
        on.into_iter().filter_map(effect).filter(Self::is_large).collect()
    }

    pub fn is_large(&self) -> bool {
        self.measured.max(1.0 / self.measured) > 1.25
    }

    pub fn of(changed: &Query, unchanged: &Query) -> Self {
        Self {
            change: changed.text("rule").into(),
            measured: changed.number("elapsed_ms") / unchanged.number("elapsed_ms"),
            predicted: changed.simulated.elapsed_ms / unchanged.simulated.elapsed_ms,
        }
    }

    pub fn is_clear(&self) -> bool {
        (self.measured - 1.0).abs() > 0.15
    }

    pub fn has_right_sign(&self) -> bool {
        (self.measured > 1.0) == (self.predicted > 1.0)
    }

    pub fn is_close(&self) -> bool {
        (self.predicted / self.measured - 1.0).abs() <= 0.08
    }
}
