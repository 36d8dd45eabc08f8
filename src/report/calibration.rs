//! A calibration: the profile that it writes, and the report of how well that fits.

use serde_json::{Value as Json, json};

use super::page::{Page, TextTable};
use crate::base::format::plural;
use crate::base::units::size_text;
use crate::engine::config::{Latency, Machine};
use crate::scenario::keys::FORMAT;
use crate::study::calibrate::measurements::Measurements;
use crate::study::calibrate::{
    Calibration, Comparison, Directions, Errors, Evidence, Fitted, Known, Standing, by_io_path,
};

fn error_text(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn errors_of(comparisons: &[Comparison], evidence: Evidence) -> Option<Errors> {
    Errors::of(comparisons.iter().filter(|comparison| comparison.evidence == evidence))
}

pub fn profile(calibration: &Calibration, measurements: &Measurements, known: Known) -> String {
    let machine = &calibration.machine;
    let counts = [
        (measurements.runs.len(), "timed run"),
        (measurements.fio.len(), "fio job"),
        (measurements.explained.len(), "EXPLAIN plan"),
    ];
    let sources: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| plural(*count as u64, noun)).collect();
    let mut text = format!(
        "format = {FORMAT}\ndescription = \"Fitted by `prefetchsim calibrate` to {}\"\n",
        sources.join(" and ")
    );
    for section in ["device", "cpu"] {
        text += &format!("\n[{section}]\n");
        for Fitted { key, toml, standing, within, .. } in calibration.parameters.iter().filter(|p| p.section == section)
        {
            text += &match standing {
                Standing::Settled => format!("{key} = {toml}  # fitted, to within a factor of {within:.2}\n"),
                Standing::Unsettled => format!("{key} = {toml}  # fitted, but not settled by the data\n"),
                Standing::Unmeasured if toml.is_empty() => format!("# {key}: not measured, so it has its default\n"),
                Standing::Unmeasured if matches!(machine.device.latency, Latency::Constant(_)) && *key == "latency" => {
                    format!("{key} = {toml}  # the runs' `delay_us`\n")
                }
                Standing::Unmeasured => format!("{key} = {toml}  # not measured: an estimate\n"),
            };
        }
        if section == "device" {
            text += &format!(
                "queue_depth = {}  # not fitted: the figures above describe saturation\n",
                machine.device.queue_depth
            );
        }
    }
    let origin = |is_given: bool| {
        if is_given { "not fitted: given, or found on the machine" } else { "fitted: the best of three values" }
    };
    if let Some(cores) = machine.cpu.cores {
        text += &format!("cores = {cores}  # {}\n", origin(known.cores.is_some()));
    }
    if machine.cpu.leftover_io_workers > 0 {
        text += &format!("leftover_io_workers = {}  # {}\n", machine.cpu.leftover_io_workers, origin(false));
    }
    if machine.kernel.read_ahead != Machine::default().kernel.read_ahead {
        let size = size_text(machine.kernel.read_ahead);
        text += &format!("\n[kernel]\nread_ahead = \"{size}\"  # {}\n", origin(known.read_ahead.is_some()));
    }
    text
}

/// Each trace's name and errors, in the fit and held out of it.
fn by_trace<'a>(
    fitted: &'a [Comparison],
    held_out: &'a [Comparison],
) -> Vec<(&'a str, Option<Errors>, Option<Errors>)> {
    let runs = || fitted.iter().filter(|comparison| comparison.evidence == Evidence::TimedRun);
    let names: std::collections::BTreeSet<&str> = runs().chain(held_out).map(|run| run.name.as_str()).collect();
    let row = |name| {
        let is_own = |run: &&Comparison| run.name == name;
        (name, Errors::of(runs().filter(is_own)), Errors::of(held_out.iter().filter(is_own)))
    };
    names.into_iter().map(row).collect()
}

fn directions(held_out: &[Comparison]) -> Option<String> {
    let Directions { gains, gains_predicted, losses, losses_predicted } = Directions::of(held_out);
    (gains + losses > 0).then(|| {
        format!(
            "Where prefetching changed a held-out run's time by over {:.0}%, the direction was predicted for \
             {gains_predicted} of {gains} gains, and for {losses_predicted} of {losses} losses.",
            100.0 * Directions::CLEAR
        )
    })
}

pub fn page(calibration: &Calibration, held_out: &[Comparison]) -> Page {
    let (mut page, comparisons) = (Page::default(), &calibration.comparisons);
    list_what_to_trust(&mut page, calibration, held_out);
    page.heading("How far the predicted times are from the measured ones");
    let mut table = TextTable::new(["measurements", "count", "median", "90th percentile", "worst"], 1);
    let kinds =
        [("timed runs", Evidence::TimedRun), ("fio", Evidence::Fio), ("figures of EXPLAIN plans", Evidence::Explain)];
    let rows = kinds.map(|(name, evidence)| (name, errors_of(comparisons, evidence)));
    let rows = rows.into_iter().chain([("timed runs, held out", Errors::of(held_out.iter()))]);
    let by_path = by_io_path(held_out).into_iter().map(|(path, errors)| (format!("  {path}"), Some(errors)));
    for (name, errors) in rows.map(|(name, errors)| (name.to_owned(), errors)).chain(by_path) {
        table
            .rows
            .extend(errors.map(|e| {
                vec![name, e.count.to_string(), error_text(e.median), error_text(e.p90), error_text(e.worst)]
            }));
    }
    page.table(table);

    let titles = ["trace", "median", "90th percentile", "held out: median", "90th percentile"];
    let mut table = TextTable::new(&titles[..if held_out.is_empty() { 3 } else { 5 }], 1);
    for (name, fitted, held_out) in by_trace(comparisons, held_out) {
        let cells =
            |errors: Option<Errors>| errors.map_or(["-".into(), "-".into()], |e| [e.median, e.p90].map(error_text));
        let row = [name.to_owned()].into_iter().chain(cells(fitted)).chain(cells(held_out));
        table.rows.push(row.take(table.header.len()).collect());
    }
    if !table.rows.is_empty() {
        page.table(table);
    }
    page
}

/// What users want predicted, each with the parameters that decide it.
const SUBJECTS: [(&str, &[&str]); 9] = [
    ("single reads from the disk", &["latency"]),
    ("many reads at once", &["per_concurrent_read", "iops"]),
    ("large reads", &["per_block", "bandwidth"]),
    ("reads from the kernel's cache", &["read_call", "copy_block"]),
    ("the CPU time of a scan", &["per_tuple", "buffer_hit"]),
    ("handing reads to I/O workers", &["worker_signal", "worker_wakeup", "worker_turnaround", "backend_wakeup"]),
    // `uring_submit` is no evidence, since fio's jobs move it whatever their engine.
    ("io_uring", &["uring_offload"]),
    ("joins", &["per_rescan", "per_merged_row"]),
    ("the start of parallel workers", &["process_start"]),
];

fn list_what_to_trust(page: &mut Page, calibration: &Calibration, held_out: &[Comparison]) {
    page.heading("What the profile can be trusted for");
    page.paragraph(match Errors::of(held_out.iter()) {
        Some(errors) => format!(
            "Of {} that the fit did not see, half were predicted to within {}, and nine in ten to within {}. Expect \
             errors of that size on other tables.",
            plural(errors.count as u64, "run"),
            error_text(errors.median),
            error_text(errors.p90)
        ),
        None => "It was not tried on any run that the fit did not see, so expect larger errors than those below. \
                 --server times such runs."
            .into(),
    });
    directions(held_out).into_iter().for_each(|sentence| page.paragraph(sentence));
    // A subject of which only some figures are known is known roughly.
    let standing_of = |keys: &[&str]| {
        let of_keys = calibration.parameters.iter().filter(|fitted| keys.contains(&fitted.key));
        of_keys.map(|fitted| fitted.standing).reduce(|a, b| if a == b { a } else { Standing::Unsettled })
    };
    let titles = [
        (Standing::Settled, "Measured"),
        (Standing::Unsettled, "Measured only roughly"),
        (Standing::Unmeasured, "Not measured, so predictions rest on defaults"),
    ];
    page.items(titles.into_iter().filter_map(|(standing, title)| {
        let subjects = SUBJECTS.into_iter().filter(|(_, keys)| standing_of(keys) == Some(standing));
        let subjects: Vec<&str> = subjects.map(|(subject, _)| subject).collect();
        (!subjects.is_empty()).then(|| (title.into(), subjects.join("; ") + "."))
    }));
    page.paragraph("The profile's comments say how well each of its figures is known.");
}

pub fn json(calibration: &Calibration, held_out: &[Comparison]) -> Json {
    let comparisons = &calibration.comparisons;
    let traces = by_trace(comparisons, held_out)
        .into_iter()
        .map(|(name, fitted, held_out)| json!({ "trace": name, "fitted": fitted, "held_out": held_out }));
    json!({
        "format": crate::store::FORMAT,
        "errors": {
            "timed_runs": errors_of(comparisons, Evidence::TimedRun),
            "fio": errors_of(comparisons, Evidence::Fio),
            "explain": errors_of(comparisons, Evidence::Explain),
            "held_out": Errors::of(held_out.iter()),
            "held_out_by_method": by_io_path(held_out),
        },
        "held_out_directions": Directions::of(held_out),
        "traces": traces.collect::<Vec<_>>(),
        "parameters": calibration.parameters,
        "comparisons": comparisons,
        "held_out_comparisons": held_out,
    })
}
