//! The rule keys of a built PostgreSQL. Its stream is its own, and the scan and the buffer manager around it are ours.

use super::node::Node;
use crate::base::error::Result;
use crate::native::Build;
use crate::policy::rules::YieldRule;
use crate::policy::{QueueFull, Rules};

/// The keys that stand for code in `read_stream.c`.
pub const STREAM_KEYS: [&str; 4] = ["start_distance", "ramp", "combine_backward", "on_reset"];

/// The scan is the patch's, as for `pg19`. Where the stream cannot pause, it is reset instead, as the patch did then.
pub fn preset(build: &Build) -> String {
    let brakes = if build.can_pause { "throttle = true" } else { "queue_full = 'reset'" };
    let in_flight = if build.attaches { "attach" } else { "wait" };
    let offloads = build.offloads_large_reads;
    format!("start = {{ after_switches = 4 }}\n{brakes}\nin_flight = '{in_flight}'\noffload_large_reads = {offloads}")
}

/// `entry` has the keys that the user gave.
pub fn check(build: &Build, entry: &Node, rules: &Rules) -> Result<()> {
    if let Some(given) = entry.entries().iter().find(|given| STREAM_KEYS.contains(&given.key.as_str())) {
        return Err(given.key_origin.error(format!("`{}` is for its own read_stream.c to decide", given.key)));
    }
    let pausing = [
        ("throttle", rules.throttle),
        ("queue_full", rules.queue_full == QueueFull::Pause),
        ("yield_rule", rules.yield_rule != YieldRule::Never),
    ];
    match pausing.into_iter().find(|(_, pauses)| *pauses && !build.can_pause) {
        Some((key, _)) => {
            let cause =
                format!("this `{key}` needs read_stream_pause, which {} does not have", build.folder().display());
            Err(entry.closest(key).error(cause))
        }
        None => Ok(()),
    }
}
