//! Timed runs of the probe's `probe_scan`: a CSV of settings and times, with the traces beside it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::settings::{FromValue, Kind, same_word};
use crate::base::units::Nanos;
use crate::engine::config::Postgres;
use crate::import::conformance::postgres_with;
use crate::import::{text, trace};
use crate::workload::Trace;

const REQUIRED: [&str; 6] =
    ["trace", "io_method", "prefetch", "effective_io_concurrency", "cpu_ns_per_item", "elapsed_ms"];
const SERVER: [&str; 5] = ["io_method", "effective_io_concurrency", "io_workers", "io_combine_limit", "direct_io"];

#[derive(Clone, Debug)]
pub struct TimedRun {
    pub trace_name: String,
    pub trace: Arc<Trace>,
    pub postgres: Postgres,
    pub prefetch: bool,
    pub per_item: Nanos,
    pub elapsed_ms: f64,
    pub io_wait_ms: Option<f64>,
}

pub fn parse(source: &Source, folder: &Path) -> Result<Vec<TimedRun>> {
    let is_header =
        |line: &str| line.split([',', ';', '\t', '|']).any(|name| same_word(name.trim_matches('"'), "elapsed_ms"));
    let (above, header) = source.text.lines().enumerate().find(|(_, line)| is_header(line)).unwrap_or((0, ""));
    let delimiter = [b',', b';', b'\t', b'|'].into_iter().max_by_key(|byte| header.matches(char::from(*byte)).count());
    let body: String = source.text.split_inclusive('\n').skip(above).collect();
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter.unwrap_or(b',')).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    let mut reader = builder.from_reader(body.as_bytes());
    let at = |line: u64, cause: String| Error::at_line(&source.name, above as u64 + line, cause);
    let names = reader.headers().map_err(|cause| at(1, cause.to_string()))?.clone();
    let column = |wanted: &str| names.iter().position(|name| same_word(name, wanted));
    if let Some(missing) = REQUIRED.iter().find(|name| column(name).is_none()) {
        return Err(at(1, format!("the header has no `{missing}` column")));
    }
    let (mut traces, mut runs) = (HashMap::new(), Vec::new());
    for record in reader.records() {
        let record = record.map_err(|cause| at(cause.position().map_or(1, csv::Position::line), cause.to_string()))?;
        let line = record.position().map_or(1, csv::Position::line);
        if record.iter().all(str::is_empty) || record == names {
            continue;
        }
        if record.iter().skip(names.len()).any(|extra| !extra.is_empty()) {
            return Err(at(line, "the row has more fields than the header; is there a decimal comma?".into()));
        }
        let field = |name: &str| record.get(column(name)?).filter(|text| !text.is_empty());
        let name = field("trace").unwrap_or_default();
        if !traces.contains_key(name) {
            traces.insert(name.to_owned(), load_trace(folder, name).ok_or_else(|| at(line, no_trace(folder, name)))??);
        }
        runs.push(parse_run(&field, traces[name].clone()).map_err(|cause| at(line, cause))?);
    }
    if runs.is_empty() { Err(at(1, "no runs follow the header".into())) } else { Ok(runs) }
}

fn parse_run<'a>(field: &dyn Fn(&str) -> Option<&'a str>, trace: Arc<Trace>) -> Result<TimedRun, String> {
    if let Some(missing) = REQUIRED.iter().find(|name| field(name).is_none()) {
        return Err(format!("`{missing}` is empty"));
    }
    let value = |name: &str, kind: Kind| {
        let text = field(name).unwrap_or_default();
        kind.parse(text).map_err(|cause| format!("`{name}` cannot be `{}`: {cause}", excerpt(text)))
    };
    let number = |name: &str, least: f64| value(name, Kind::Number(least, 1e9)).map(|value| f64::from_value(&value));
    let given = SERVER.iter().filter_map(|name| Some((*name, field(name)?)));
    Ok(TimedRun {
        trace_name: excerpt(field("trace").unwrap_or_default()),
        trace,
        postgres: postgres_with([("direct_io", "on")].into_iter().chain(given))?,
        prefetch: bool::from_value(&value("prefetch", Kind::Switch)?),
        per_item: Nanos::from_f64(number("cpu_ns_per_item", 0.0)?),
        elapsed_ms: number("elapsed_ms", 1e-3)?,
        io_wait_ms: field("io_wait_ms").map(|_| number("io_wait_ms", 0.0)).transpose()?,
    })
}

fn no_trace(folder: &Path, name: &str) -> String {
    format!(
        "there is no trace `{0}`; looked for traces/{0}.csv and {0}.csv in {1}",
        excerpt(name),
        folder.join(".").display()
    )
}

fn load_trace(folder: &Path, name: &str) -> Option<Result<Arc<Trace>>> {
    let places = [folder.join("traces"), folder.join(".")];
    let mut paths =
        places.iter().flat_map(|place| [".csv", ".csv.gz", ""].map(|suffix| place.join(format!("{name}{suffix}"))));
    let path = paths.find(|path| path.is_file())?;
    let input = text::open(&path).map_err(|cause| Error::in_file(&path, cause));
    Some(input.and_then(|input| trace::read(&text::display_name(&path), input)).map(|(trace, _)| Arc::new(trace)))
}
