//! Timed runs on a real server: a CSV of settings and times, with the traces beside it.
//!
//! A file with a `trace` column holds runs of the probe's `probe_scan`, and one with a `table` column holds whole
//! queries on a server with the index prefetching patch. Each row becomes a scenario.

use std::collections::HashMap;
use std::path::Path;

use crate::base::error::{Result, Source, excerpt};
use crate::base::input::table::{HeadedTable, Row};
use crate::base::input::text;
use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Setting, kind_of};
use crate::base::units::Nanos;
use crate::engine::config::{IoMethod, JoinKind, JoinSettings, Postgres, ScanKind, ScanSettings, Visibility};
use crate::policy::builtin::stream_of_version;
use crate::policy::rules::{OnReset, Start};
use crate::scenario::{Entries, FileName, JoinEntry, OFF, PolicyEntry, ProbeSource, ScanSpec, Scenario};
use crate::workload::cache::CacheState;
use crate::workload::{CacheSettings, Direction};

const HEAP_STATES: Kind = Kind::Choice(&["cold", "os", "cached", "trace"]);
const NANOS: Kind = Kind::Number(0.0, 1e9);
const COUNT: Kind = Kind::Count(0, limits::ROWS);

#[derive(Clone, Debug)]
pub struct TimedRun {
    /// The trace or table. For a join it is the inner one.
    pub name: String,
    pub outer: Option<String>,
    /// The file and line, and the settings in a few words.
    pub location: String,
    pub setting: String,
    /// The run as a scenario with one policy and no machine.
    pub scenario: Scenario,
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
    let table = HeadedTable::parse(source, "elapsed_ms")?;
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
    run.scenario.main.workload.shape.items_per_leaf = limits::BATCH_ENTRIES;
    run.scenario.postgres.direct_io.get_or_insert(true);
    if row.required("prefetch", Kind::Switch)? {
        let mut policy = PolicyEntry::built_in(stream_of_version(version.unwrap_or(18)));
        policy.overrides.start = Some(Start::Immediately);
        policy.overrides.on_reset = Some(OnReset::Wait);
        run.scenario.policies = vec![policy];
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
    let Scenario { main, postgres, policies, .. } = &mut run.scenario;
    let ScanSpec { workload, cache, scan, consumer } = main;
    workload.entries = traced(row, folder, &run.name, sizes)?;
    workload.shape.direction = row.optional("direction", Direction::KIND)?.unwrap_or(Direction::Forward);
    cache.heap = heap_state(row, "heap", delay)?;
    cache.index = column(row, CacheSettings::SETTINGS, "index")?.unwrap_or(CacheState::Cached);
    scan.kind = if kind == "index-only" { ScanKind::Index } else { row.required("scan", ScanKind::KIND)? };
    scan.entries = column(row, ScanSettings::SETTINGS, "entries")?;
    scan.parallel_workers = column(row, ScanSettings::SETTINGS, "parallel_workers")?.unwrap_or(0);
    consumer.limit = row.optional("limit", COUNT)?;
    consumer.all_visible = (kind == "index-only").then_some(Visibility::Traced);
    postgres.direct_io = Some(is_direct || delay.is_some());
    postgres.shared_buffers = column(row, Postgres::SETTINGS, "shared_buffers")?.or(Some(1 << 30));
    if postgres.io_workers.is_none() {
        postgres.io_min_workers = Some(Postgres::DEFAULT_MIN_WORKERS);
    }
    // The `prefetch` column is about index scans. Other scans always have a stream.
    if row.required("prefetch", Kind::Switch)? || scan.kind != ScanKind::Index {
        // Only the patched server has no `version`.
        let version: Option<u32> = row.optional("version", Kind::Count(18, 19))?;
        let mut policy = PolicyEntry::built_in(stream_of_version(version.unwrap_or(19)));
        policy.overrides.start = version.map(|_| Start::TableScans);
        *policies = vec![policy];
    }
    let (direction, buffering) = (workload.shape.direction.word(), if is_direct { "direct" } else { "buffered" });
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
    let kind: JoinKind = row.required("join", JoinKind::KIND)?;
    let (outer, probes): (String, String) = (row.required("outer", Kind::Text)?, row.required("probes", Kind::Text)?);
    let mut outer_scan = ScanSpec::of(traced(row, folder, &outer, sizes)?);
    outer_scan.cache.heap = heap_state(row, "outer_heap", run.delay)?;
    outer_scan.cache.index = run.scenario.main.cache.index.clone();
    outer_scan.consumer.limit = Some(row.required("outer_limit", COUNT)?);
    if run.scenario.main.consumer.limit.is_some() {
        return Err(row.error("a join has no `limit`; `outer_limit` ends it"));
    }
    run.scenario.joins.push(JoinEntry {
        settings: JoinSettings { kind, ..JoinSettings::default() },
        probes: ProbeSource::File(find(row, folder, "probes", &probes)?),
        inner: std::mem::replace(&mut run.scenario.main, outer_scan),
    });
    Ok(TimedRun { setting: format!("{} {probes}, {}", kind.word(), run.setting), outer: Some(outer), ..run })
}

/// No kernel's cache stands before a delay that every read call has.
fn heap_state(row: &Row, column: &str, delay: Option<Nanos>) -> Result<CacheState> {
    Ok(match row.required(column, HEAP_STATES)? {
        CacheState::Kernel if delay.is_some() => CacheState::Cold,
        recorded => recorded,
    })
}

/// A column that has the name and the values of a scenario's key.
fn column<T: FromValue>(row: &Row, section: &[Setting], key: &str) -> Result<Option<T>> {
    row.optional(key, kind_of(section, key))
}

fn traced(row: &Row, folder: &Path, table: &str, sizes: &HashMap<String, u64>) -> Result<Entries> {
    Ok(Entries::Trace { path: find(row, folder, "traces", table)?, heap_pages: sizes.get(table).copied() })
}

/// Reads the columns that both formats have. The run that it returns does not prefetch.
fn common(row: &Row, name_column: &str, folder: &Path) -> Result<TimedRun> {
    let name: String = row.required(name_column, Kind::Text)?;
    let mut scenario = Scenario::of(ScanSpec::of(traced(row, folder, &name, &HashMap::new())?));
    scenario.main.cache.index = CacheState::Cached;
    scenario.policies = vec![PolicyEntry::built_in(OFF)];
    let method: IoMethod = row.required("io_method", IoMethod::KIND)?;
    let concurrency: u32 =
        row.required("effective_io_concurrency", kind_of(Postgres::SETTINGS, "effective_io_concurrency"))?;
    let postgres = &mut scenario.postgres;
    postgres.io_method = Some(method);
    postgres.effective_io_concurrency = Some(concurrency);
    postgres.io_workers = column(row, Postgres::SETTINGS, "io_workers")?;
    postgres.io_combine_limit = column(row, Postgres::SETTINGS, "io_combine_limit")?;
    postgres.direct_io = column(row, Postgres::SETTINGS, "direct_io")?;
    let depth =
        if row.required("prefetch", Kind::Switch)? { format!("concurrency {concurrency}") } else { "off".into() };
    Ok(TimedRun {
        name,
        outer: None,
        location: row.location(),
        setting: format!("{}, {depth}", method.word()),
        scenario,
        per_item: None,
        per_row: Nanos::ZERO,
        delay: None,
        elapsed_ms: row.required("elapsed_ms", Kind::Number(1e-3, 1e9))?,
        io_time_ms: None,
    })
}

/// The path of a trace or of probes. Those of the folder above serve the recordings of several machines.
fn find(row: &Row, folder: &Path, kind: &str, name: &str) -> Result<FileName> {
    let folders = [folder.join(kind), folder.join("."), folder.join("..").join(kind)];
    let mut paths =
        folders.iter().flat_map(|folder| [".csv", ".csv.gz", ""].map(|suffix| folder.join(format!("{name}{suffix}"))));
    let found = paths.find(|path| path.is_file()).ok_or_else(|| {
        let (name, folder, what) =
            (excerpt(name), folder.join("."), if kind == "traces" { "trace" } else { "file of probes" });
        row.error(format!(
            "there is no {what} `{name}`; looked for {kind}/{name}.csv and {name}.csv in {}",
            folder.display()
        ))
    })?;
    Ok(FileName { written: found.display().to_string(), path: Some(found) })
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
    HeadedTable::parse(&source, "heap_pages")?.rows().map(size).collect()
}
