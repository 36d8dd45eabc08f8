//! The kinds of machine that a plan may have come from. The weights are estimates of how common each is.

use super::guess::ReadsFrom::{self, *};
use crate::postgres::plan::{Node, ScanNode};
use crate::study::diagnose::server::Server;

/// Where the reads are supposed to have come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Drive,
    VirtualDisk,
    FastVolume,
    SlowVolume,
    SpinningDisk,
    Kernel,
    VirtualKernel,
    KernelAndVolume,
    Named,
    KernelAndNamed,
    AnyLatency,
    CappedVolume,
}

#[derive(Clone, Copy)]
pub struct Hypothesis {
    pub machine: &'static str,
    pub source: ReadsFrom,
    pub weight: f64,
    pub storage: Storage,
}

const fn hypothesis(machine: &'static str, source: ReadsFrom, weight: f64, storage: Storage) -> Hypothesis {
    Hypothesis { machine, source, weight, storage }
}

const UNKNOWN_MACHINE: [Hypothesis; 8] = [
    hypothesis("nvme", Device([0.1, 60.0]), 1.0, Storage::Drive),
    hypothesis("query-vm", Device([0.3, 10.0]), 1.0, Storage::VirtualDisk),
    hypothesis("ebs-io2", Device([0.5, 5.0]), 2.0, Storage::FastVolume),
    hypothesis("ebs-gp3", Device([0.5, 4.0]), 0.7, Storage::SlowVolume),
    hypothesis("hdd", Device([0.3, 8.0]), 1.0, Storage::SpinningDisk),
    hypothesis("nvme", KernelCache, 1.0, Storage::Kernel),
    hypothesis("query-vm", KernelCache, 1.0, Storage::VirtualKernel),
    hypothesis("ebs-io2", Both, 0.5, Storage::KernelAndVolume),
];

/// `--set` replaces the machine in these.
const KNOWN_MACHINE: [Hypothesis; 3] = [
    hypothesis("nvme", Device([0.4, 2.5]), 1.0, Storage::Named),
    hypothesis("nvme", KernelCache, 1.0, Storage::Kernel),
    hypothesis("nvme", Both, 0.5, Storage::KernelAndNamed),
];

/// For a plan that fits none of the others.
pub const ANY_LATENCY: Hypothesis = hypothesis("nvme", AnyDevice, 1.0, Storage::AnyLatency);

/// A sequential scan's large reads often reach a volume's cap, and then no setting can help.
const CAPPED: Hypothesis = hypothesis("ebs-io2", CappedDevice, 2.0, Storage::CappedVolume);

/// If it had as many reads in progress as it may, the time that each takes is as good a cause.
const SLOW_TO_ANSWER: Hypothesis = hypothesis("ebs-io2", Device([5.0, 100.0]), 4.0, Storage::AnyLatency);

pub fn possible(is_machine_known: bool, server: &Server, scan: &Node) -> Vec<Hypothesis> {
    let mut all = if is_machine_known { KNOWN_MACHINE.to_vec() } else { UNKNOWN_MACHINE.to_vec() };
    all.retain(|hypothesis| !server.postgres.direct_io || matches!(hypothesis.source, Device(_)));
    if scan.scan == Some(ScanNode::Sequential) && !is_machine_known {
        all.push(CAPPED);
        all.extend(server.is_at_cap(scan).then_some(SLOW_TO_ANSWER));
    }
    all
}
