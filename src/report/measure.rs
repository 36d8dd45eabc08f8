//! What a real server did, beside what was predicted.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::page::{Page, TextTable};
use crate::base::format::{percent, plural, time, times};
use crate::base::limits::REAL_LEAF_ENTRIES;
use crate::engine::Metrics;
use crate::postgres::throwaway::Figures;
use crate::study::measure::{Comparison, Departure, Measurement};

/// Rounds that differ by more than this are too noisy to show a small effect.
const NOISY: f64 = 0.25;

/// The cells of one row, for one backend or for all clients.
#[derive(Default)]
struct Row {
    elapsed_ms: f64,
    blocks_read: [u64; 2],
    /// The stream's reads, and its waits.
    stream: Option<[u64; 2]>,
    distance: Option<f64>,
}

impl Row {
    fn predicted(metrics: &Metrics) -> Self {
        Self {
            elapsed_ms: metrics.elapsed_ms,
            blocks_read: [metrics.heap_blocks_read, metrics.index_blocks_read],
            stream: Some([metrics.stream_reads, metrics.stream_waits]),
            distance: Some(metrics.mean_pinned),
        }
    }

    fn measured(figures: &Figures) -> Self {
        Self {
            elapsed_ms: figures.elapsed_ms,
            blocks_read: [figures.heap_blocks_read, figures.index_blocks_read],
            stream: figures.counts.as_ref().map(|counts| [counts.stream_reads, counts.stream_waits]),
            distance: figures.means.as_ref().map(|means| means.mean_pinned),
        }
    }

    /// The time of the last to end, and the reads of all.
    fn of_clients(rows: impl Iterator<Item = Self>) -> Self {
        rows.fold(Self::default(), |all, row| Self {
            elapsed_ms: all.elapsed_ms.max(row.elapsed_ms),
            blocks_read: [0, 1].map(|relation| all.blocks_read[relation] + row.blocks_read[relation]),
            ..all
        })
    }
}

/// The predicted row and the measured one, for the top level or for its clients.
fn rows(run: &Comparison, of_clients: bool) -> [Row; 2] {
    let (predicted, measured) = (&run.predicted, run.measured());
    if !of_clients {
        return [Row::predicted(&predicted.metrics), Row::measured(&measured[0])];
    }
    let predicted = predicted.clients.iter().map(|client| Row::predicted(&client.metrics));
    [Row::of_clients(predicted), Row::of_clients(measured[1..].iter().map(Row::measured))]
}

/// The runs of one point. Speed-ups are over `off`, or else over the last policy, as a review's baseline is.
fn table(measurement: &Measurement, runs: &[Comparison]) -> TextTable {
    let base = runs.iter().find(|run| run.is_off).unwrap_or(&runs[runs.len() - 1]);
    let header = [
        "policy",
        "",
        "time",
        "spread",
        "speed-up",
        "heap blocks",
        "index blocks",
        "stream reads",
        "waits",
        "distance",
    ];
    let has_stream = runs.iter().any(|run| run.measured()[0].counts.is_some());
    let columns = if has_stream { header.len() } else { header.len() - 3 };
    let mut table = TextTable::new(&header[..columns], 2);
    for run in runs {
        let server =
            if measurement.servers.len() > 1 { format!(" on server {}", run.server + 1) } else { String::new() };
        let clients = run.predicted.clients.len() as u64;
        let parts = [(format!("{}{server}", run.policy), false), (format!("  {}", plural(clients, "client")), true)];
        for (name, of_clients) in parts.into_iter().filter(|(_, of_clients)| !of_clients || clients > 0) {
            let ([predicted, measured], [base_predicted, base_measured]) =
                (rows(run, of_clients), rows(base, of_clients));
            // A figure is shown only where the server gives it.
            let cells = |name: String, kind: &str, row: &Row, base: &Row, spread: Option<f64>| {
                let stream = if measured.stream.is_some() { row.stream } else { None };
                let [reads, waits] = [0, 1].map(|index| stream.map(|counts| counts[index].to_string()));
                let distance =
                    if measured.distance.is_some() { row.distance.map(|mean| format!("{mean:.2}")) } else { None };
                let mut cells = vec![name, kind.into(), time(row.elapsed_ms), spread.map(percent).unwrap_or_default()];
                cells.push(times(base.elapsed_ms / row.elapsed_ms));
                cells.extend(row.blocks_read.map(|blocks| blocks.to_string()));
                cells.extend([reads, waits, distance].map(|cell| cell.unwrap_or("-".into())));
                cells.truncate(columns);
                cells
            };
            let spread = (!of_clients && run.rounds.len() > 1).then(|| run.spread());
            table.rows.push(cells(name, "predicted", &predicted, &base_predicted, None));
            table.rows.push(cells(String::new(), "measured", &measured, &base_measured, spread));
        }
    }
    table
}

fn describe(departure: Departure) -> String {
    let harmless = "That moves no predicted time by over 5%.";
    match departure {
        Departure::DirectIo => {
            format!("The scenario has buffered I/O, but the slowed reads act as direct ones. {harmless}")
        }
        Departure::CutLeaves => {
            format!(
                "The index was built with {REAL_LEAF_ENTRIES} entries on each leaf, and the scenario has more. {harmless}"
            )
        }
        Departure::StreamUnderOff => {
            "A server's bitmap and sequential scans always have a stream. Under `off` it read \
            one block at a time, and the prediction is for that."
                .into()
        }
    }
}

/// `machine` is the profile that the times were predicted for.
pub fn page(measurement: &Measurement, runs: &[Comparison], machine: &str) -> Page {
    let mut page = Page::default();
    let several = measurement.servers.len() > 1;
    let servers = (1..).zip(measurement.servers).map(|(number, server): (u32, _)| {
        let number = if several { format!("server {number}, ") } else { String::new() };
        format!("{number}{} ({})", server.name, server.description())
    });
    let disk = measurement.latency.map(|latency| format!(", with every read slowed to {latency}"));
    page.paragraph(format!(
        "{}, on {}{}.",
        measurement.sweep.name,
        servers.collect::<Vec<_>>().join(" and "),
        disk.unwrap_or_default()
    ));
    for runs in runs.chunk_by(|a, b| a.point == b.point) {
        if !runs[0].params.is_empty() {
            page.heading(runs[0].params.to_string());
        }
        page.table(table(measurement, runs));
    }
    let departures: BTreeSet<Departure> = runs.iter().flat_map(|run| run.departures.clone()).collect();
    departures.into_iter().for_each(|departure| page.paragraph(describe(departure)));
    if measurement.rounds > 1 {
        page.paragraph(format!(
            "A measured row is the median of {} rounds. Its spread is the gap from the fastest to the slowest, as a share of \
             that time.",
            measurement.rounds
        ));
    }
    if runs.iter().any(|run| run.spread() > NOISY) {
        page.paragraph("This machine is noisy, so a difference that is smaller than the spread shows nothing.");
    }
    let part = if measurement.latency.is_some() { "CPU costs" } else { "device and CPU costs" };
    page.paragraph(format!(
        "The prediction has the {part} of the machine `{machine}`. Unless that is a profile of this one, its times can be far \
         off, and so can the counters that depend on timing."
    ));
    page
}

pub fn json(measurement: &Measurement, runs: &[Comparison]) -> Json {
    let run = |run: &Comparison| {
        let mut json = json!({
            "policy": run.policy,
            "params": run.params,
            "server": measurement.servers[run.server].name,
            "predicted": run.predicted.metrics,
            "measured": run.measured()[0],
            "spread": run.spread(),
            "departures": run.departures.iter().copied().map(describe).collect::<Vec<_>>(),
            "rounds_ms": run.times_ms().collect::<Vec<_>>(),
        });
        if !run.predicted.clients.is_empty() {
            let clients = run.predicted.clients.iter().zip(&run.measured()[1..]);
            json["clients"] =
                clients.map(|(own, real)| json!({ "predicted": own.metrics, "measured": real })).collect();
        }
        json
    };
    json!({ "format": crate::store::FORMAT, "runs": runs.iter().map(run).collect::<Vec<_>>() })
}
