//! The kinds of machine that a plan may have come from. The weights are estimates of how common each is.

use super::guess::ReadsFrom::{self, *};

#[derive(Clone, Copy)]
pub struct Hypothesis {
    pub machine: &'static str,
    pub source: ReadsFrom,
    pub weight: f64,
    /// It follows "if the reads came from".
    pub words: &'static str,
}

const fn hypothesis(machine: &'static str, source: ReadsFrom, weight: f64, words: &'static str) -> Hypothesis {
    Hypothesis { machine, source, weight, words }
}

const UNKNOWN_MACHINE: [Hypothesis; 8] = [
    hypothesis("nvme", Device([0.1, 60.0]), 1.0, "a drive that serves many at once"),
    hypothesis("query-vm", Device([0.3, 10.0]), 1.0, "the disk of a small virtual machine"),
    hypothesis("ebs-io2", Device([0.5, 5.0]), 2.0, "a cloud volume of 16,000 IOPS"),
    hypothesis("ebs-gp3", Device([0.5, 4.0]), 0.7, "a cloud volume of 3,000 IOPS"),
    hypothesis("hdd", Device([0.3, 8.0]), 1.0, "a spinning disk"),
    hypothesis("nvme", KernelCache, 1.0, "the kernel's cache"),
    hypothesis("query-vm", KernelCache, 1.0, "the kernel's cache in a small virtual machine"),
    hypothesis("ebs-io2", Both, 0.5, "the kernel's cache and a cloud volume"),
];

/// `--set` replaces the machine in these.
const KNOWN_MACHINE: [Hypothesis; 3] = [
    hypothesis("nvme", Device([0.4, 2.5]), 1.0, "the storage that you named"),
    hypothesis("nvme", KernelCache, 1.0, "the kernel's cache"),
    hypothesis("nvme", Both, 0.5, "the kernel's cache in part"),
];

/// For a plan that fits none of the others.
pub const ANY_LATENCY: Hypothesis =
    hypothesis("nvme", Device([0.01, 100.0]), 1.0, "a device with the plan's own latency");

/// A sequential scan's large reads often reach a volume's cap, and then no setting can help.
const CAPPED: Hypothesis = hypothesis("ebs-io2", CappedDevice, 2.0, "a volume at the cap of its throughput");

pub fn possible(is_machine_known: bool, is_direct: bool, is_sequential: bool) -> Vec<Hypothesis> {
    let all = if is_machine_known { &KNOWN_MACHINE[..] } else { &UNKNOWN_MACHINE };
    let uncapped = all.iter().copied().filter(|hypothesis| !is_direct || matches!(hypothesis.source, Device(_)));
    uncapped.chain((is_sequential && !is_machine_known).then_some(CAPPED)).collect()
}
