//! A calibration: the profile that it writes, and the report of how well that fits.

use serde_json::{Value as Json, json};

use super::page::{Page, TextTable};
use crate::base::format::plural;
use crate::engine::config::{Cpu, DeviceSettings, KernelSettings, Latency, Machine};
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
        for fitted in calibration.parameters.iter().filter(|fitted| fitted.section == section) {
            text += &profile_line(fitted, &machine.device.latency);
        }
        text += &traits(machine, section, known);
    }
    let of_kernel = traits(machine, "kernel", known);
    if of_kernel.is_empty() { text } else { format!("{text}\n[kernel]\n{of_kernel}") }
}

/// The lines for the keys that are no parameters of the fit, where they differ from their defaults.
fn traits(machine: &Machine, section: &str, known: Known) -> String {
    const CHOSEN: &str = "fitted: the best of a few values";
    let origin = |is_given: bool| if is_given { "not fitted: given, or found on the machine" } else { CHOSEN };
    let (values, remarks): (_, &[(&str, &str)]) = match section {
        "device" => (
            machine.device.to_values().without_defaults(DeviceSettings::SETTINGS),
            &[
                ("queue_depth", "not fitted: the figures above describe saturation"),
                ("drives", CHOSEN),
                ("largest_request", CHOSEN),
                ("read_ahead_gap", CHOSEN),
                ("read_ahead_after", CHOSEN),
            ],
        ),
        "cpu" => (
            machine.cpu.to_values().without_defaults(Cpu::SETTINGS),
            &[("cores", origin(known.cores.is_some())), ("leftover_io_workers", CHOSEN)],
        ),
        _ => (
            machine.kernel.to_values().without_defaults(KernelSettings::SETTINGS),
            &[("read_ahead", origin(known.read_ahead.is_some())), ("large_folios", CHOSEN)],
        ),
    };
    let line = |(key, remark): &(&str, &str)| Some(format!("{key} = {}  # {remark}\n", values.find(key)?.to_json()));
    remarks.iter().filter_map(line).collect()
}

fn profile_line(Fitted { key, toml, prior, standing, within, .. }: &Fitted, latency: &Latency) -> String {
    let remark = match (standing, prior) {
        (Standing::Settled, _) => format!("fitted, to within a factor of {within:.2}"),
        (Standing::Unsettled, Some(prior)) => {
            format!("not settled by the data, so held near its prior of {}", prior.trim_matches('"'))
        }
        (Standing::Unsettled, None) => format!("fitted only roughly, to within a factor of {within:.2}"),
        (Standing::Unmeasured, _) if toml.is_empty() => "not measured, so it has its default".into(),
        (Standing::Unmeasured, _) if *key == "latency" && matches!(latency, Latency::Constant(_)) => {
            "the runs' `delay_us`".into()
        }
        (Standing::Unmeasured, _) => "not measured: an estimate".into(),
    };
    // The line of the latency has its spread.
    match *key {
        "latency.cv" if !matches!(latency, Latency::LogNormal(_)) => String::new(),
        "latency.cv" => format!("# {key}: {remark}\n"),
        _ if toml.is_empty() => format!("# {key}: {remark}\n"),
        _ => format!("{key} = {toml}  # {remark}\n"),
    }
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
    let kinds = [
        ("timed runs", Evidence::TimedRun),
        ("their warm repeats", Evidence::WarmRun),
        ("fio", Evidence::Fio),
        ("figures of EXPLAIN plans", Evidence::Explain),
    ];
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

    let titles = ["table", "median", "90th percentile", "held out: median", "90th percentile"];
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
    ("many reads at once", &["per_concurrent_read", "per_batched_read", "iops"]),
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
            "warm_runs": errors_of(comparisons, Evidence::WarmRun),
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
