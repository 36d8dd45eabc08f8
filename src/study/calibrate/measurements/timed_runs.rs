//! Timed runs on a real server: a CSV of settings and times, with their tables beside it.
//!
//! A file with a `trace` column holds runs of the probe's `probe_scan`, and one with a `table` column holds whole
//! queries. Each row becomes a scenario, or two if it has both a cold and a warm time.

use std::collections::HashMap;
use std::path::Path;

use super::tables::{GeneratedTable, Tables};
use crate::base::error::{Result, Source, excerpt};
use crate::base::input::table::{self, HeadedTable, Row};
use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Setting, kind_of, same_word};
use crate::base::units::Nanos;
use crate::engine::config::{
    IoMethod, JoinKind, JoinSettings, Postgres, PostgresOverrides, ScanKind, ScanSettings, Visibility,
};
use crate::policy::builtin::stream_of_version;
use crate::policy::rules::{OnReset, Start};
use crate::scenario::{
    Entries, FileName, JoinEntry, OFF, PolicyEntry, ProbeSource, ScanSpec, Scenario, WorkloadSettings,
};
use crate::workload::cache::CacheState;
use crate::workload::{CacheSettings, Direction};

const HEAP_STATES: Kind = Kind::Choice(&["cold", "os", "cached", "trace"]);
const NANOS: Kind = Kind::Number(0.0, 1e9);
const COUNT: Kind = Kind::Count(0, limits::ROWS);

const MILLISECONDS: Kind = Kind::Number(1e-3, 1e9);
/// A file has one of these columns.
const TIMES: [&str; 2] = ["elapsed_ms", "cold_ms"];

/// The state of the server when a run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It had used its buffers, and its caches were as the row says.
    Prepared,
    /// It had just started, and the kernel's cache was empty.
    AfterRestart,
    /// It had run the same query once since then.
    Again,
}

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
    pub occasion: Occasion,
    /// The CPU time for each entry, where that was measured; and what the query spent on each row beyond the scan.
    pub per_item: Option<Nanos>,
    pub per_row: Nanos,
    /// Every read call was made to last this long, whatever its size and however many ran.
    pub delay: Option<Nanos>,
    pub elapsed_ms: f64,
    pub io_time_ms: Option<f64>,
}

fn time_column(source: &Source) -> Option<&'static str> {
    TIMES.into_iter().find(|column| table::find_header(source, column).is_some())
}

pub fn are_in(source: &Source) -> bool {
    time_column(source).is_some()
}

/// `given` are the tables that other files describe. Rows that cannot be used are named in `warnings`.
pub fn parse(source: &Source, folder: &Path, given: &Tables, warnings: &mut Vec<String>) -> Result<Vec<TimedRun>> {
    let table = HeadedTable::parse(source, time_column(source).unwrap_or(TIMES[0]))?;
    if TIMES.iter().all(|column| table.has(column)) {
        return Err(table.error("it has both `elapsed_ms` and `cold_ms`; give each kind of run a file of its own"));
    }
    let rows = table.rows().collect::<Result<Vec<_>>>()?;
    if !table.has("table") {
        table.require(&[
            "trace",
            "elapsed_ms",
            "io_method",
            "prefetch",
            "effective_io_concurrency",
            "cpu_ns_per_item",
        ])?;
        return rows.iter().map(|row| probe_run(row, folder)).collect();
    }
    table.require(&["scan", "io_method", "effective_io_concurrency"])?;
    table.require(if table.has("cold_ms") { &[] } else { &["heap", "direct_io", "prefetch"] })?;
    if let Some(name) = table.names().find(|name| !table.has("warm_ms") && name.to_lowercase().contains("warm")) {
        return Err(table.error(&format!("it has `{}`, but a warm time must be in a column `warm_ms`", excerpt(name))));
    }
    let tables = given.clone().with_those_of(folder)?;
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
    let (mut runs, mut slower_when_warm) = (Vec::new(), 0);
    for row in usable {
        let first = query(row, folder, &tables)?;
        let second = repeated(row, &first)?;
        slower_when_warm +=
            usize::from(second.as_ref().is_some_and(|second| second.elapsed_ms > 1.5 * first.elapsed_ms));
        runs.extend([first].into_iter().chain(second));
    }
    if 2 * slower_when_warm > rows.len() {
        return Err(table.error("`warm_ms` is far above `cold_ms` in most rows; are the two columns swapped?"));
    }
    Ok(runs)
}

/// The probe's scan has one batch, a stream from the first item, and no index page to read.
fn probe_run(row: &Row, folder: &Path) -> Result<TimedRun> {
    let mut run = common(row, "trace")?;
    run.scenario.main.workload = workload(row, folder, &run.name, &Tables::default())?;
    run.scenario.main.cache.index = CacheState::Cached;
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

fn query(row: &Row, folder: &Path, tables: &Tables) -> Result<TimedRun> {
    let mut run = common(row, "table")?;
    let is_after_restart = run.occasion == Occasion::AfterRestart;
    let kind: String = row.required("scan", Kind::Choice(&["index", "index-only", "bitmap", "sequential"]))?;
    let heap: String = if is_after_restart { "cold".into() } else { row.required("heap", HEAP_STATES)? };
    let is_direct = switch(row, "direct_io")?;
    let delay = row.optional("delay_us", NANOS)?.filter(|us| *us > 0.0).map(|us: f64| Nanos::from_f64(1e3 * us));
    let Scenario { main, postgres, policies, .. } = &mut run.scenario;
    main.workload = workload(row, folder, &run.name, tables)?;
    let ScanSpec { workload, cache, scan, consumer } = main;
    workload.shape.direction = row.optional("direction", Direction::KIND)?.unwrap_or(workload.shape.direction);
    if is_after_restart {
        check_is_cold(row)?;
    } else {
        cache.heap = heap_state(row, "heap", delay)?;
        cache.index = column(row, CacheSettings::SETTINGS, "index")?.unwrap_or(CacheState::Cached);
    }
    scan.kind = if kind == "index-only" { ScanKind::Index } else { row.required("scan", ScanKind::KIND)? };
    scan.entries = column(row, ScanSettings::SETTINGS, "entries")?;
    scan.parallel_workers = column(row, ScanSettings::SETTINGS, "parallel_workers")?.unwrap_or(0);
    scan.work_mem = column(row, ScanSettings::SETTINGS, "work_mem")?.unwrap_or(scan.work_mem);
    consumer.limit = row.optional("limit", COUNT)?;
    consumer.all_visible = (kind == "index-only").then_some(Visibility::Traced);
    postgres.direct_io = Some(is_direct || delay.is_some());
    postgres.shared_buffers = column(row, Postgres::SETTINGS, "shared_buffers")?.or(Some(1 << 30));
    postgres.data_checksums = column(row, Postgres::SETTINGS, "data_checksums")?;
    // Only the patched server has no `version`.
    let version: Option<u32> = column(row, Postgres::SETTINGS, "version")?;
    set_version(postgres, version);
    // The `prefetch` column is about index scans. Other scans always have a stream.
    if switch(row, "prefetch")? || scan.kind != ScanKind::Index {
        let mut policy = PolicyEntry::built_in(stream_of_version(version.unwrap_or(19)));
        policy.overrides.start = version.map(|_| Start::TableScans);
        *policies = vec![policy];
    }
    let (direction, buffering) = (workload.shape.direction.word(), if is_direct { "direct" } else { "buffered" });
    set_key_range(row, main, tables.generated(&run.name))?;
    let run = TimedRun {
        setting: format!("{kind}, {direction}, heap {heap}, {buffering}, {}", run.setting),
        per_row: Nanos::from_f64(row.optional("row_ns", NANOS)?.unwrap_or(0.0)),
        io_time_ms: io_time_ms(row)?,
        delay,
        ..run
    };
    if row.text("join").is_some() { joined(row, run, folder, tables) } else { Ok(run) }
}

fn check_is_cold(row: &Row) -> Result<()> {
    let is_warm = |column: &&str| row.text(column).is_some_and(|state| !same_word(state, "cold"));
    ["heap", "index", "outer_heap"].into_iter().find(is_warm).map_or(Ok(()), |column| {
        Err(row.error(format!("`{column}` must be `cold` in a run after a restart; give other runs an `elapsed_ms`")))
    })
}

fn set_version(postgres: &mut PostgresOverrides, version: Option<u32>) {
    postgres.version = version.filter(|version| *version < 19);
    match postgres.version {
        // The row has the limit that was in force.
        Some(18) => postgres.io_max_combine_limit = postgres.io_combine_limit,
        Some(_) => postgres.io_workers = None,
        None if postgres.io_workers.is_none() => postgres.io_min_workers = Some(Postgres::DEFAULT_MIN_WORKERS),
        None => {}
    }
}

/// A sequential scan goes through all rows, whatever its range.
fn set_key_range(row: &Row, spec: &mut ScanSpec, table: Option<&GeneratedTable>) -> Result<()> {
    let Some(table) = table else {
        return match row.text("from").or(row.text("to")) {
            Some(_) => Err(row.error("a trace has no keys, so `from` and `to` need a table with a layout")),
            None => Ok(()),
        };
    };
    let Some(range) = table.entries_between(row)?.filter(|_| spec.scan.kind != ScanKind::Sequential) else {
        return Ok(());
    };
    if spec.scan.entries.is_some() {
        return Err(row.error("`entries` and the keys `from` and `to` both give the range; leave one out"));
    }
    let rows = spec.workload.heap.rows;
    let passed = if spec.workload.shape.direction == Direction::Forward { range.start } else { rows - range.end };
    spec.scan.from = Some(passed as f64 / rows as f64);
    spec.scan.entries = Some(range.end - range.start);
    Ok(())
}

/// The run that `warm_ms` is the time of. It finds what the first has left.
fn repeated(row: &Row, first: &TimedRun) -> Result<Option<TimedRun>> {
    let Some(elapsed_ms) = row.optional("warm_ms", MILLISECONDS)? else { return Ok(None) };
    if first.occasion != Occasion::AfterRestart || first.outer.is_some() {
        return Err(row.error("`warm_ms` needs a `cold_ms`, and a run that is no join"));
    }
    let setting = first.setting.replacen("heap cold", "run again", 1);
    Ok(Some(TimedRun { occasion: Occasion::Again, setting, elapsed_ms, io_time_ms: None, ..first.clone() }))
}

/// Runs with a `cold_ms` may lack such a column, and it is then off.
fn switch(row: &Row, column: &str) -> Result<bool> {
    match row.has("cold_ms") {
        true => Ok(row.optional(column, Kind::Switch)?.unwrap_or(false)),
        false => row.required(column, Kind::Switch),
    }
}

/// The whole query's, which some files give for each side of a join.
fn io_time_ms(row: &Row) -> Result<Option<f64>> {
    let (inner, outer): (Option<f64>, Option<f64>) =
        (row.optional("io_time_ms", NANOS)?, row.optional("outer_io_time_ms", NANOS)?);
    Ok(row.optional("total_io_time_ms", NANOS)?.or(inner.map(|inner| inner + outer.unwrap_or(0.0))))
}

/// Makes the row's scan the inner side of its join. The outer side is a forward index scan.
fn joined(row: &Row, mut run: TimedRun, folder: &Path, tables: &Tables) -> Result<TimedRun> {
    let kind: JoinKind = row.required("join", JoinKind::KIND)?;
    let (outer, probes): (String, String) = (row.required("outer", Kind::Text)?, row.required("probes", Kind::Text)?);
    let mut outer_scan = ScanSpec { workload: workload(row, folder, &outer, tables)?, ..ScanSpec::default() };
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

fn workload(row: &Row, folder: &Path, name: &str, tables: &Tables) -> Result<WorkloadSettings> {
    if let Some(table) = tables.generated(name) {
        return Ok(table.workload.clone());
    }
    let entries = Entries::Trace { path: find(row, folder, "traces", name)?, heap_pages: tables.heap_pages(name) };
    Ok(WorkloadSettings { entries, ..WorkloadSettings::default() })
}

/// Reads the columns that both formats have. The run that it returns has no table yet, and does not prefetch.
fn common(row: &Row, name_column: &str) -> Result<TimedRun> {
    let name: String = row.required(name_column, Kind::Text)?;
    let mut scenario = Scenario { policies: vec![PolicyEntry::built_in(OFF)], ..Scenario::default() };
    let method: IoMethod = row.required("io_method", IoMethod::KIND)?;
    let concurrency: u32 =
        row.required("effective_io_concurrency", kind_of(Postgres::SETTINGS, "effective_io_concurrency"))?;
    let postgres = &mut scenario.postgres;
    postgres.io_method = Some(method);
    postgres.effective_io_concurrency = Some(concurrency);
    postgres.io_workers = column(row, Postgres::SETTINGS, "io_workers")?;
    postgres.io_combine_limit = column(row, Postgres::SETTINGS, "io_combine_limit")?;
    postgres.direct_io = column(row, Postgres::SETTINGS, "direct_io")?;
    let has_stream = switch(row, "prefetch")? || row.text("scan").is_some_and(|scan| !scan.starts_with("index"));
    let depth = if has_stream { format!("concurrency {concurrency}") } else { "off".into() };
    let (occasion, time_column) = match row.has("cold_ms") {
        true => (Occasion::AfterRestart, "cold_ms"),
        false => (Occasion::Prepared, "elapsed_ms"),
    };
    Ok(TimedRun {
        name,
        outer: None,
        location: row.location(),
        setting: format!("{}, {depth}", method.word()),
        scenario,
        occasion,
        per_item: None,
        per_row: Nanos::ZERO,
        delay: None,
        elapsed_ms: row.required(time_column, MILLISECONDS)?,
        io_time_ms: None,
    })
}

/// The path of a trace or of probes. Those of the folder above serve the recordings of several machines.
fn find(row: &Row, folder: &Path, kind: &str, name: &str) -> Result<FileName> {
    let folders = [folder.join(kind), folder.join("."), folder.join("..").join(kind)];
    let mut paths =
        folders.iter().flat_map(|folder| [".csv", ".csv.gz", ""].map(|suffix| folder.join(format!("{name}{suffix}"))));
    let found = paths.find(|path| path.is_file()).ok_or_else(|| {
        let (name, folder) = (excerpt(name), folder.join("."));
        let (what, otherwise) = match kind {
            "traces" => ("trace", ", and no file of tables gives it a `layout`"),
            _ => ("file of probes", ""),
        };
        row.error(format!(
            "there is no {what} `{name}`; looked for {kind}/{name}.csv and {name}.csv in {}{otherwise}",
            folder.display()
        ))
    })?;
    Ok(FileName { written: found.display().to_string(), path: Some(found) })
}
