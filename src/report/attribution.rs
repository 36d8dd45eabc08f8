//! Why one policy is slower than another, in a few sentences.

use crate::base::format::percent;
use crate::base::units::significant;
use crate::engine::Metrics;
use crate::study::attribution::Suspect::{self, *};
use crate::study::attribution::{Finding, LITTLE, MOST, Trial, Trials};

pub fn sentences(finding: &Finding) -> String {
    let tried = match finding {
        Finding::TooLong => return "The run is too long to repeat in search of the cause.".into(),
        Finding::NotRepeatable => return "The cause is not known, as these runs cannot be repeated here.".into(),
        Finding::Tried(tried) => tried,
    };
    let Some(Trial { removed, share }) = tried.leading() else {
        return "No cause that was taken away in turn explains the difference.".into();
    };
    let (causes, removals): (Vec<&str>, Vec<&str>) = removed.iter().map(|suspect| phrases(*suspect)).unzip();
    let amount = if *share > 0.995 { "all".into() } else { percent(*share) };
    let finding = format!("{}: with {}, {amount} of the difference goes", causes.join(" and "), removals.join(" and "));
    let mut text = match *share >= MOST {
        true => format!("The cause is {finding}."),
        false => format!("One cause is {finding}. Nothing that was tried explains the rest."),
    };
    text.extend(evidence(tried, removed[0]));
    // Waste is what a reader would blame first, so it is cleared by name.
    let has_waste = tried.metrics.iter().any(|m| 10 * m.wasted_heap_blocks > m.heap_blocks_read);
    if has_waste
        && let Some(waste) = tried.trials.iter().find(|trial| trial.removed == [UnusedReads] && trial.share < LITTLE)
    {
        text += &format!(" Without the unused reads, {} of it stays.", percent(1.0 - waste.share));
    }
    text
}

/// The figure in which the two differ, where that is not plain from the cause.
fn evidence(tried: &Trials, cause: Suspect) -> Option<String> {
    let (what, figure): (&str, fn(&Metrics) -> f64) = match cause {
        UnusedReads => ("Unused pages", |m| (m.wasted_heap_blocks + m.wasted_leaves) as f64),
        Combining => ("Blocks in a read", |m| m.stream_read_size.max(1.0)),
        KernelReadAhead | DeviceQueue => ("Requests to the device", |m| m.device_reads as f64),
        Restores | Latency if tried.metrics.iter().any(|m| m.server.is_some()) => {
            ("Reads in flight", |m| m.own_queue_depth)
        }
        Restores | Latency => ("Blocks of look-ahead", |m| m.achieved_distance),
        _ => return None,
    };
    let shown = |value: f64| if value.fract() == 0.0 { value.to_string() } else { significant(value, 3) };
    let [own, other] = tried.metrics.each_ref().map(|m| shown(figure(m)));
    let [own_name, other_name] = &tried.policies;
    (own != other).then(|| format!(" {what}: {own} under {own_name}, and {other} under {other_name}."))
}

pub fn name(suspect: Suspect) -> &'static str {
    phrases(suspect).0
}

/// What it is, and the world without it.
fn phrases(suspect: Suspect) -> (&'static str, &'static str) {
    match suspect {
        UnusedReads => ("look-ahead that is never used", "each key range cut where the scan stops"),
        Restores => ("the resets at a merge join's restores", "no restores"),
        CountedCode => ("the work in the counted code", "its basic blocks left uncounted"),
        Bookkeeping => ("the stream's own work and its pins", "those free of cost"),
        HandOffs => ("handing reads to other processes", "hand-offs free of cost"),
        Combining => ("how reads are combined", "reads of one block for both"),
        KernelReadAhead => ("the kernel's read-ahead", "that turned off"),
        Calls => ("the system calls for reads and advice", "those free of cost"),
        Pins => ("the limit on pins", "16 times the buffers"),
        Workers => ("the queue for I/O workers", "32 workers"),
        OtherBackends => ("the other backends", "those gone"),
        Cores => ("the sharing of cores", "a core for each process"),
        DeviceQueue => ("the queue at the device", "no limit on its throughput"),
        Latency => ("waiting for the device", "a device that answers at once"),
    }
}
