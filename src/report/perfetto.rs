//! A run's timeline in the Chrome trace event format, which Perfetto opens. Each backend is a process.

use std::io::{self, Write};

use serde_json::{Value as Json, json};

use super::fault::{FaultReport, with_result};
use crate::base::units::{Nanos, Relation};
use crate::engine::Timeline;
use crate::engine::observe::{LastMoments, Limit, Wait};
use crate::store::seal::MARK;
use crate::study::timelines::NamedTimeline;

const BACKEND: usize = 1;

/// `fill` passes each event on, with its process.
fn write_trace(
    out: &mut dyn Write,
    fill: impl FnOnce(&mut dyn FnMut(usize, Json) -> io::Result<()>) -> io::Result<()>,
) -> io::Result<()> {
    write!(out, r#"{{"otherData":{{"generator":"{MARK}"}},"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut separator = "\n";
    fill(&mut |process, mut event| {
        event["pid"] = json!(process);
        write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"))
    })?;
    out.write_all(b"\n]}\n")
}

pub fn write(out: &mut dyn Write, timelines: &[NamedTimeline]) -> io::Result<()> {
    write_trace(out, |emit| write_timelines(timelines, emit))
}

/// The backend that has failed, with a mark for each of its last calls and one for the fault.
pub fn write_fault(out: &mut dyn Write, report: &FaultReport) -> io::Result<()> {
    let Some(LastMoments { timeline, calls }) = report.fault.error.fact() else { return write_trace(out, |_| Ok(())) };
    let mark = |at: Nanos, name: &str, args: Json| json!({ "ph": "i", "s": "t", "name": name, "tid": BACKEND, "ts": micros(at), "args": args });
    write_trace(out, |emit| {
        write_events(&report.fault.policy.name, timeline, &mut |event| emit(1, event))?;
        for call in calls {
            emit(1, mark(call.at, &call.text, json!({ "call": with_result(call), "at": report.place_of(call) })))?;
        }
        let end = calls.last().map_or(timeline.elapsed, |call| call.at.max(timeline.elapsed));
        emit(1, mark(end, "fault", json!({ "fault": report.headline() })))
    })
}

fn write_timelines(timelines: &[NamedTimeline], emit: &mut dyn FnMut(usize, Json) -> io::Result<()>) -> io::Result<()> {
    let mut process = 0;
    for named in timelines {
        let is_inner = named.scan.is_some_and(|(scan_number, _)| scan_number > 0);
        process += usize::from(!is_inner);
        let mut emit = |event: Json| emit(process, event);
        if !is_inner {
            write_events(&named.backend_name(), &named.timeline, &mut emit)?;
        }
        let name = named.scan_name().map_or("distance".into(), |scan| format!("distance, {scan}"));
        for (at, distance) in &named.timeline.distances {
            emit(
                json!({ "ph": "C", "name": name, "tid": BACKEND, "ts": micros(*at), "args": { "blocks": distance } }),
            )?;
        }
    }
    Ok(())
}

fn micros(time: Nanos) -> f64 {
    time.as_f64() / 1e3
}

fn write_events(policy: &str, timeline: &Timeline, emit: &mut dyn FnMut(Json) -> io::Result<()>) -> io::Result<()> {
    let label = |kind: &str, thread: usize, name: &str| {
        let args = json!({ "name": name });
        json!({ "ph": "M", "name": kind, "tid": thread, "ts": 0, "args": args })
    };
    let span = |name: &str, thread: usize, from: Nanos, to: Nanos| {
        let (start, duration) = (micros(from), micros(to - from));
        json!({ "ph": "X", "name": name, "tid": thread, "ts": start, "dur": duration })
    };
    emit(label("process_name", BACKEND, policy))?;
    emit(label("thread_name", BACKEND, "backend"))?;
    let mut computing_since = Nanos::ZERO;
    for (wait, from, to) in &timeline.waits {
        if *from > computing_since {
            emit(span("cpu", BACKEND, computing_since, *from))?;
        }
        let name = match wait {
            Wait::Heap(Limit::Unseen) => "heap wait: look-ahead".into(),
            Wait::Heap(limit) => format!("heap wait: {limit:?}").to_lowercase(),
            Wait::Hidden => "hidden wait".into(),
            Wait::Handle(_) => "hidden wait: io_max_concurrency".into(),
            Wait::Core => "hidden wait: core".into(),
            Wait::Team | Wait::NotLaunched => "hidden wait: parallel workers".into(),
            Wait::Index => "index wait".into(),
        };
        emit(span(&name, BACKEND, *from, *to))?;
        computing_since = *to;
    }
    if !timeline.is_truncated() && timeline.elapsed > computing_since {
        emit(span("cpu", BACKEND, computing_since, timeline.elapsed))?;
    }
    // Spans on one track must not overlap, so each read takes the first track that is free.
    let mut tracks: Vec<Nanos> = Vec::new();
    for read in &timeline.device_reads {
        let track = tracks.iter().position(|free_at| *free_at <= read.arrival).unwrap_or(tracks.len());
        if track == tracks.len() {
            tracks.push(read.end);
            emit(label("thread_name", BACKEND + 1 + track, &format!("device {}", track + 1)))?;
        }
        tracks[track] = read.end;
        let name = if read.extent.relation == Relation::Heap { "heap read" } else { "index read" };
        let mut event = span(name, BACKEND + 1 + track, read.arrival, read.end);
        event["args"] = json!({ "block": read.extent.first, "blocks": read.extent.blocks });
        emit(event)?;
    }
    Ok(())
}
