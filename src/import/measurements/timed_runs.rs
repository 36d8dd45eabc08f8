//! Timed runs on a real server: a CSV of settings and times, with the traces beside it.
//!
//! A file with a `trace` column holds runs of the probe's `probe_scan`, and one with a `table` column holds whole
//! queries on a server with the index prefetching patch. Each row becomes a scenario.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::base::error::{Result, Source, excerpt};
use crate::base::limits;
use crate::base::settings::Kind;
use crate::base::units::Nanos;
use crate::import::table::{Row, Table};
use crate::import::text;
use crate::policy::builtin::stream_of_version;

const SERVER_KEYS: [&str; 5] = ["io_method", "effective_io_concurrency", "io_workers", "io_combine_limit", "direct_io"];
const HEAP_STATES: Kind = Kind::Choice(&["cold", "os", "cached", "trace"]);
const NANOS: Kind = Kind::Number(0.0, 1e9);
const COUNT: Kind = Kind::Count(0, limits::ROWS);

#[derive(Clone, Debug)]
pub struct TimedRun {
    /// The trace or table. For a join it is the inner one.
    pub name: String,
    pub outer: Option<String>,
    /// The file and line, and the settings in a few words.
    pub place: String,
    pub setting: String,
    /// The run as a scenario with one policy and no machine.
    pub scenario: Json,
    /// The CPU time for each entry, where that was measured; and what the query spent on each row beyond the scan.
    pub per_item: Option<Nanos>,
    pub per_row: Nanos,
    /// Every read call was made to last this long, whatever its size and however many ran.
    pub delay: Option<Nanos>,
    pub elapsed_ms: f64,
    pub io_time_ms: Option<f64>,
}

/// Rows that cannot be used are named in `warnings`.
pub fn parse(source: &Source, folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<TimedRun>> {
    let table = Table::parse(source, "elapsed_ms")?;
    let rows = table.rows().collect::<Result<Vec<_>>>()?;
    if !table.has("table") {
        table.require(&["trace", "io_method", "prefetch", "effective_io_concurrency", "cpu_ns_per_item"])?;
        return rows.iter().map(|row| probe_run(row, folder)).collect();
    }
    table.require(&["scan", "heap", "io_method", "direct_io", "prefetch", "effective_io_concurrency"])?;
    let sizes = table_sizes(folder)?;
    let mut group_sizes: HashMap<&str, u32> = HashMap::new();
    rows.iter().filter_map(|row| row.text("group")).for_each(|group| *group_sizes.entry(group).or_default() += 1);
    let is_usable = |row: &&Row| {
        row.text("rule").is_none_or(|rule| rule == "stock")
            && row.text("row_work") != Some("sleep")
            && row.text("group").is_none_or(|group| group_sizes[group] == 1)
    };
    let (usable, others): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(is_usable);
    if !others.is_empty() {
        let why = "have a changed rule, a sleeping consumer or other queries beside them";
        warnings.push(format!("{}: {} rows are left out, as they {why}", source.name, others.len()));
    }
    usable.into_iter().map(|row| query(row, folder, &sizes)).collect()
}

/// The probe's scan has one batch, a stream from the first item, and no index page to read.
fn probe_run(row: &Row, folder: &Path) -> Result<TimedRun> {
    let mut run = common(row, "trace", folder)?;
    let version: Option<u32> = row.optional("version", Kind::Count(18, 19))?;
    run.scenario["workload"]["items_per_leaf"] = limits::BATCH_ENTRIES.into();
    run.scenario["postgres"]["direct_io"] = row.optional("direct_io", Kind::Switch)?.unwrap_or(true).into();
    if row.required("prefetch", Kind::Switch)? {
        let policy = stream_of_version(version.unwrap_or(18));
        run.scenario["policy"] = json!([{ "use": policy, "start": "immediately", "on_reset": "wait" }]);
    }
    let per_item = Nanos::from_f64(row.required("cpu_ns_per_item", NANOS)?);
    let setting = format!("{}, {per_item} an item", run.setting);
    Ok(TimedRun { setting, per_item: Some(per_item), io_time_ms: row.optional("io_wait_ms", NANOS)?, ..run })
}

fn query(row: &Row, folder: &Path, sizes: &HashMap<String, u64>) -> Result<TimedRun> {
    let mut run = common(row, "table", folder)?;
    let kind: String = row.required("scan", Kind::Choice(&["index", "index-only", "bitmap", "sequential"]))?;
    let heap: String = row.required("heap", HEAP_STATES)?;
    let is_direct: bool = row.required("direct_io", Kind::Switch)?;
    let delay = row.optional("delay_us", NANOS)?.filter(|us| *us > 0.0).map(|us: f64| Nanos::from_f64(1e3 * us));
    let scenario = &mut run.scenario;
    let optional = [
        ("workload", "direction", row.text("direction").map(Json::from)),
        ("workload", "heap_pages", sizes.get(&run.name).copied().map(Json::from)),
        ("cache", "index", row.text("index").map(Json::from)),
        ("scan", "entries", row.optional::<u64>("entries", COUNT)?.map(Json::from)),
        ("scan", "parallel_workers", row.optional::<u64>("parallel_workers", COUNT)?.map(Json::from)),
        ("consumer", "limit", row.optional::<u64>("limit", COUNT)?.map(Json::from)),
        ("consumer", "all_visible", (kind == "index-only").then(|| "trace".into())),
        ("postgres", "direct_io", delay.map(|_| true.into())),
    ];
    for (section, key, value) in optional {
        value.into_iter().for_each(|value| scenario[section][key] = value);
    }
    scenario["scan"]["kind"] = kind.trim_end_matches("-only").into();
    scenario["cache"]["heap"] = heap_state(&heap, delay).into();
    scenario["postgres"]["shared_buffers"] = row.text("shared_buffers").unwrap_or("1GB").into();
    if row.text("io_workers").is_none() {
        scenario["postgres"]["io_min_workers"] = 2.into();
    }
    // The `prefetch` column is about index scans. Other scans always have a stream.
    if row.required("prefetch", Kind::Switch)? || !kind.starts_with("index") {
        scenario["policy"] = match row.optional::<u32>("version", Kind::Count(18, 19))? {
            None => json!(["pg19"]),
            Some(version) => json!([{ "use": stream_of_version(version), "start": "table-scans" }]),
        };
    }
    let (direction, buffering) =
        (row.text("direction").unwrap_or("forward"), if is_direct { "direct" } else { "buffered" });
    let run = TimedRun {
        setting: format!("{kind}, {direction}, heap {heap}, {buffering}, {}", run.setting),
        per_row: Nanos::from_f64(row.optional("row_ns", NANOS)?.unwrap_or(0.0)),
        io_time_ms: io_time_ms(row)?,
        delay,
        ..run
    };
    if row.text("join").is_some() { joined(row, run, folder, sizes) } else { Ok(run) }
}

/// The whole query's, which some files give for each side of a join.
fn io_time_ms(row: &Row) -> Result<Option<f64>> {
    let (inner, outer): (Option<f64>, Option<f64>) =
        (row.optional("io_time_ms", NANOS)?, row.optional("outer_io_time_ms", NANOS)?);
    Ok(row.optional("total_io_time_ms", NANOS)?.or(inner.map(|inner| inner + outer.unwrap_or(0.0))))
}

/// Makes the row's scan the inner side of its join. The outer side is a forward index scan.
fn joined(row: &Row, mut run: TimedRun, folder: &Path, sizes: &HashMap<String, u64>) -> Result<TimedRun> {
    let kind: String = row.required("join", Kind::Choice(&["nested-loop", "merge"]))?;
    let (outer, probes): (String, String) = (row.required("outer", Kind::Text)?, row.required("probes", Kind::Text)?);
    let heap: String = row.required("outer_heap", HEAP_STATES)?;
    let mut join = json!({ "kind": kind, "probes": { "path": find(row, folder, "probes", &probes)? } });
    let sections = run.scenario.as_object_mut().expect("a scenario is a table");
    for name in ["workload", "cache", "scan", "consumer"] {
        sections.remove(name).into_iter().for_each(|section| join[name] = section);
    }
    let scenario = &mut run.scenario;
    scenario["workload"] = json!({ "path": find(row, folder, "traces", &outer)? });
    sizes.get(&outer).into_iter().for_each(|pages| scenario["workload"]["heap_pages"] = (*pages).into());
    scenario["cache"] = json!({ "heap": heap_state(&heap, run.delay), "index": join["cache"]["index"] });
    scenario["consumer"] = json!({ "limit": row.required::<u64>("outer_limit", COUNT)? });
    scenario["join"] = json!([join]);
    Ok(TimedRun { setting: format!("{kind} {probes}, {}", run.setting), outer: Some(outer), ..run })
}

/// No kernel's cache stands before a delay that every read call has.
fn heap_state(recorded: &str, delay: Option<Nanos>) -> &str {
    if recorded == "os" && delay.is_some() { "cold" } else { recorded }
}

/// Reads the columns that both formats have. The run that it returns does not prefetch.
fn common(row: &Row, name_column: &str, folder: &Path) -> Result<TimedRun> {
    let name: String = row.required(name_column, Kind::Text)?;
    let path = find(row, folder, "traces", &name)?;
    let (method, concurrency): (String, u64) =
        (row.required("io_method", Kind::Text)?, row.required("effective_io_concurrency", COUNT)?);
    let depth =
        if row.required("prefetch", Kind::Switch)? { format!("concurrency {concurrency}") } else { "off".into() };
    let server = SERVER_KEYS.iter().filter_map(|key| Some(((*key).to_owned(), row.text(key)?.into())));
    Ok(TimedRun {
        name,
        outer: None,
        place: row.place(),
        setting: format!("{method}, {depth}"),
        scenario: json!({
            "workload": { "path": path },
            "cache": { "index": "cached" },
            "postgres": Json::Object(server.collect()),
            "policy": ["off"],
        }),
        per_item: None,
        per_row: Nanos::ZERO,
        delay: None,
        elapsed_ms: row.required("elapsed_ms", Kind::Number(1e-3, 1e9))?,
        io_time_ms: None,
    })
}

/// The path of a trace or of probes. Those of the folder above serve the recordings of several machines.
fn find(row: &Row, folder: &Path, kind: &str, name: &str) -> Result<String> {
    let places = [folder.join(kind), folder.join("."), folder.join("..").join(kind)];
    let mut paths =
        places.iter().flat_map(|place| [".csv", ".csv.gz", ""].map(|suffix| place.join(format!("{name}{suffix}"))));
    let found = paths.find(|path| path.is_file()).ok_or_else(|| {
        let (name, folder, what) =
            (excerpt(name), folder.join("."), if kind == "traces" { "trace" } else { "file of probes" });
        row.error(format!(
            "there is no {what} `{name}`; looked for {kind}/{name}.csv and {name}.csv in {}",
            folder.display()
        ))
    })?;
    Ok(found.display().to_string())
}

/// Each table's `heap_pages`, from a `tables.csv` if there is one.
fn table_sizes(folder: &Path) -> Result<HashMap<String, u64>> {
    // It belongs with the traces, wherever they are.
    let has_traces_above = !folder.join("traces").is_dir() && folder.join("../traces").is_dir();
    let path = folder.join(if has_traces_above { "../tables.csv" } else { "tables.csv" });
    if !path.is_file() {
        return Ok(HashMap::new());
    }
    let source = text::read(&path, limits::SOURCE_BYTES)?;
    let size = |row: Result<Row>| {
        let row = row?;
        Ok((row.required("table", Kind::Text)?, row.required("heap_pages", COUNT)?))
    };
    Table::parse(&source, "heap_pages")?.rows().map(size).collect()
}
