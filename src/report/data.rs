//! Results for programs: JSON and CSV.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::engine::Metrics;
use crate::scenario::write::value_text;
use crate::store::{Results, Run};
use crate::study::cell::Cell;
use crate::study::grid::Grid;
use crate::study::{best_point, cliffs};

/// Rows are formatted on all threads, this many at a time.
const CHUNK: usize = 4096;

fn write_rows<T: Sync>(
    out: &mut dyn Write,
    rows: &[T],
    separator: &str,
    format: impl Fn(&T) -> io::Result<Vec<u8>> + Sync,
) -> io::Result<()> {
    let mut before = "";
    for chunk in rows.chunks(CHUNK) {
        for row in chunk.par_iter().map(&format).collect::<Vec<_>>() {
            out.write_all(std::mem::replace(&mut before, separator).as_bytes())?;
            out.write_all(&row?)?;
        }
    }
    Ok(())
}

/// `grid` must hold only the listed policies. Cliffs are found in `with_off`, as those of the table are.
pub fn write_json(out: &mut dyn Write, grid: &Grid, with_off: &Grid) -> io::Result<()> {
    fn list<T: Serialize + Sync>(out: &mut dyn Write, name: &str, items: &[T]) -> io::Result<()> {
        write!(out, ",\n  \"{name}\": [\n    ")?;
        write_rows(out, items, ",\n    ", |item| Ok(serde_json::to_vec(item)?))?;
        out.write_all(b"\n  ]")
    }
    let results = grid.results;
    let head = serde_json::to_string_pretty(results)?;
    out.write_all(head.strip_suffix("\n}").unwrap_or(&head).as_bytes())?;
    list(out, "runs", &results.runs)?;
    if results.shard.is_some() {
        list(out, "baseline_runs", &results.baseline_runs)?;
    } else {
        if results.scenario.first.repeats > 1 {
            list(out, "summary", &summary(grid))?;
        }
        if !grid.axes.is_empty() {
            list(out, "cliffs", &cliffs::find(with_off))?;
            list(out, "best_points", &best_points(grid))?;
        }
    }
    out.write_all(b"\n}\n")
}

fn summary(grid: &Grid) -> Vec<Json> {
    let rows = grid.points.par_iter().flat_map_iter(|(point, cells)| {
        cells.iter().zip(&grid.policies).map(move |(cell, policy)| {
            let speedup = cell.speedup_over(&cells[grid.baseline]);
            let mut row = json!({
                "policy": policy,
                "params": grid.params(*point),
                "elapsed_ms": cell.estimated_time(),
                "baseline": grid.policies[grid.baseline],
                "speedup": speedup,
                "noise": speedup.is_noise(),
                "collapsed": cell.collapses(),
            });
            if let Some([collapsed, held]) = cell.outcomes() {
                let figures = |part: Cell| {
                    let speedup = part.speedup_over(&cells[grid.baseline]);
                    json!({ "repeats": part.runs.len(), "elapsed_ms": part.estimated_time(), "speedup": speedup })
                };
                row["outcomes"] = json!({ "collapsed": figures(collapsed), "held": figures(held) });
            }
            row
        })
    });
    rows.collect()
}

fn best_points(grid: &Grid) -> Vec<Json> {
    let entry = |choice: best_point::Choice| {
        let point =
            |point| json!({ "params": grid.params(point), "elapsed_ms": grid.points[&point][choice.policy].time() });
        json!({ "policy": grid.policies[choice.policy], "best": point(choice.best), "cheapest": point(choice.cheapest) })
    };
    best_point::choose(grid).into_iter().map(entry).collect()
}

/// The scans of a join and the clients each have a row after their run's, numbered from 1 in a column at the end.
pub fn write_csv(out: &mut dyn Write, results: &Results) -> io::Result<()> {
    let record = |cells: &mut dyn Iterator<Item = String>| {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(1024).from_writer(Vec::new());
        writer.write_record(cells)?;
        writer.into_inner().map_err(|error| error.into_error())
    };
    let keys = Vec::from_iter(results.scenario.axes.keys());
    let metrics = Metrics::default().fields().into_iter().map(|(name, _)| name);
    let header = ["policy"].iter().chain(&keys).chain(&["repeat"]).map(|name| as_text(name)).chain(metrics);
    let has_clients = !results.scenario.first.clients.is_empty();
    let has_scans = results.runs.iter().any(|run| !run.scans.is_empty());
    let parts = has_scans.then(|| "scan".into()).into_iter().chain(has_clients.then(|| "client".into()));
    out.write_all(&record(&mut header.chain(parts))?)?;
    let row = |run: &Run, scan: usize, client: usize, metrics: &Metrics| {
        let params = keys.iter().map(|key| cell(run.params.get(key).unwrap_or(&Json::Null)));
        let metrics = metrics.fields().into_iter().map(|(_, value)| match value {
            Json::Array(counts) => counts.iter().map(Json::to_string).collect::<Vec<_>>().join(" "),
            other => cell(&other),
        });
        let labels = [as_text(&run.policy)].into_iter().chain(params).chain([run.repeat.to_string()]);
        let parts = has_scans.then_some(scan).into_iter().chain(has_clients.then_some(client));
        record(&mut labels.chain(metrics).chain(parts.map(|number| number.to_string())))
    };
    write_rows(out, &results.runs, "", |run: &Run| {
        let scans = (1..).zip(&run.scans).map(|(number, scan)| row(run, number, 0, &scan.metrics));
        let clients = (1..).zip(&run.clients).map(|(number, client)| row(run, 0, number, &client.metrics));
        let rows = [row(run, 0, 0, &run.metrics)].into_iter().chain(scans).chain(clients);
        Ok(rows.collect::<io::Result<Vec<_>>>()?.concat())
    })
}

fn cell(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::Number(_) | Json::Bool(_) => value.to_string(),
        other => as_text(&value_text(other)),
    }
}

/// A spreadsheet would run a cell that begins like a formula.
fn as_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.to_owned() }
}
