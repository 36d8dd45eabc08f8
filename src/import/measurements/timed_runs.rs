//! Timed runs on a real server: a CSV of settings and times, with the traces beside it.
//!
//! A file with a `trace` column holds runs of the probe's `probe_scan`, and one with a `table` column holds whole
//! queries on a server with the index prefetching patch. Each row becomes a scenario.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use crate::base::error::{Result, Source, excerpt};
use crate::base::limits;
use crate::base::settings::Kind;
use crate::base::units::Nanos;
use crate::import::table::{Row, Table};
use crate::import::text;

const SERVER_KEYS: [&str; 5] = ["io_method", "effective_io_concurrency", "io_workers", "io_combine_limit", "direct_io"];
const NANOS: Kind = Kind::Number(0.0, 1e9);
const COUNT: Kind = Kind::Count(0, limits::ROWS);

#[derive(Clone, Debug)]
pub struct TimedRun {
    /// The trace or table.
    pub name: String,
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
    if !table.has("table") {
        table.require(&["trace", "io_method", "prefetch", "effective_io_concurrency", "cpu_ns_per_item"])?;
        return table.rows().map(|row| probe_run(row, folder)).collect();
    }
    table.require(&["scan", "heap", "io_method", "direct_io", "prefetch", "effective_io_concurrency"])?;
    let sizes = table_sizes(folder)?;
    let mut group_sizes: HashMap<&str, u32> = HashMap::new();
    table.rows().filter_map(|row| row.text("group")).for_each(|group| *group_sizes.entry(group).or_default() += 1);
    let is_usable = |row: &Row| {
        row.text("rule").is_none_or(|rule| rule == "stock")
            && row.text("row_work") != Some("sleep")
            && row.text("group").is_none_or(|group| group_sizes[group] == 1)
    };
    let (usable, others): (Vec<Row>, Vec<Row>) = table.rows().partition(is_usable);
    if !others.is_empty() {
        let why = "have a changed rule, a sleeping consumer or other queries beside them";
        warnings.push(format!("{}: {} rows are left out, as they {why}", source.name, others.len()));
    }
    usable.into_iter().map(|row| query(row, folder, &sizes)).collect()
}

/// The probe's scan has one batch, a stream from the first item, and no index page to read.
fn probe_run(row: Row, folder: &Path) -> Result<TimedRun> {
    let mut run = common(row, "trace", folder)?;
    let version: Option<u32> = row.optional("version", Kind::Count(18, 19))?;
    run.scenario["workload"]["items_per_leaf"] = limits::BATCH_ENTRIES.into();
    run.scenario["postgres"]["direct_io"] = row.optional("direct_io", Kind::Switch)?.unwrap_or(true).into();
    if row.required("prefetch", Kind::Switch)? {
        let policy = if version == Some(19) { "pg19" } else { "doubling" };
        run.scenario["policy"] = json!([{ "use": policy, "start": "immediately", "on_reset": "wait" }]);
    }
    let per_item = Nanos::from_f64(row.required("cpu_ns_per_item", NANOS)?);
    let setting = format!("{}, {per_item} an item", run.setting);
    Ok(TimedRun { setting, per_item: Some(per_item), io_time_ms: row.optional("io_wait_ms", NANOS)?, ..run })
}

fn query(row: Row, folder: &Path, sizes: &HashMap<String, u64>) -> Result<TimedRun> {
    let mut run = common(row, "table", folder)?;
    let kind: String = row.required("scan", Kind::Choice(&["index", "index-only", "bitmap", "sequential"]))?;
    let heap: String = row.required("heap", Kind::Choice(&["cold", "os", "cached", "trace"]))?;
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
    scenario["cache"]["heap"] = if heap == "os" && delay.is_some() { "cold" } else { &heap }.into();
    scenario["postgres"]["shared_buffers"] = row.text("shared_buffers").unwrap_or("1GB").into();
    if row.text("io_workers").is_none() {
        scenario["postgres"]["io_min_workers"] = 2.into();
    }
    // The `prefetch` column is about index scans. Other scans always have a stream.
    if row.required("prefetch", Kind::Switch)? || !kind.starts_with("index") {
        scenario["policy"] = json!(["pg19"]);
    }
    let (direction, buffering) =
        (row.text("direction").unwrap_or("forward"), if is_direct { "direct" } else { "buffered" });
    Ok(TimedRun {
        setting: format!("{kind}, {direction}, heap {heap}, {buffering}, {}", run.setting),
        per_row: Nanos::from_f64(row.optional("row_ns", NANOS)?.unwrap_or(0.0)),
        io_time_ms: row.optional("io_time_ms", NANOS)?,
        delay,
        ..run
    })
}

/// Reads the columns that both formats have. The run that it returns does not prefetch.
fn common(row: Row, name_column: &str, folder: &Path) -> Result<TimedRun> {
    let name: String = row.required(name_column, Kind::Text)?;
    let path = find_trace(folder, &name).ok_or_else(|| {
        let (name, folder) = (excerpt(&name), folder.join("."));
        row.error(format!(
            "there is no trace `{name}`; looked for traces/{name}.csv and {name}.csv in {}",
            folder.display()
        ))
    })?;
    let (method, concurrency): (String, u64) =
        (row.required("io_method", Kind::Text)?, row.required("effective_io_concurrency", COUNT)?);
    let depth =
        if row.required("prefetch", Kind::Switch)? { format!("concurrency {concurrency}") } else { "off".into() };
    let server = SERVER_KEYS.iter().filter_map(|key| Some(((*key).to_owned(), row.text(key)?.into())));
    Ok(TimedRun {
        name,
        place: row.place(),
        setting: format!("{method}, {depth}"),
        scenario: json!({
            "workload": { "path": path.display().to_string() },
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

fn find_trace(folder: &Path, name: &str) -> Option<PathBuf> {
    let places = [folder.join("traces"), folder.join(".")];
    let mut paths =
        places.iter().flat_map(|place| [".csv", ".csv.gz", ""].map(|suffix| place.join(format!("{name}{suffix}"))));
    paths.find(|path| path.is_file())
}

/// Each table's `heap_pages`, from a `tables.csv` if there is one.
fn table_sizes(folder: &Path) -> Result<HashMap<String, u64>> {
    let path = folder.join("tables.csv");
    if !path.is_file() {
        return Ok(HashMap::new());
    }
    let source = text::read(&path, limits::SOURCE_BYTES)?;
    let size = |row: Row| Ok((row.required("table", Kind::Text)?, row.required("heap_pages", COUNT)?));
    Table::parse(&source, "heap_pages")?.rows().map(size).collect()
}
