//! A name for a hunted case. Its scenario has the rest.

use crate::engine::config::{JoinKind, ScanKind};
use crate::scenario::Scenario;
use crate::workload::cache::CacheState;
use crate::workload::layout::Layout;

pub fn label(case: &Scenario) -> String {
    let (consumer, table) = (&case.main.consumer, case.last_scan());
    let scan = match (case.joins.first().map(|join| join.settings.kind), case.main.scan.kind) {
        (Some(JoinKind::Merge), _) => "a merge join",
        (Some(JoinKind::NestedLoop), _) => "a nested loop",
        (_, ScanKind::Bitmap) => "a bitmap scan",
        (_, ScanKind::Sequential) => "a sequential scan",
        _ if consumer.rescans.is_some() => "a rescanned index scan",
        _ if consumer.restore_every.is_some() => "an index scan with restores",
        _ => "an index scan",
    };
    let cache = match table.cache.heap {
        CacheState::Cold => "cold",
        CacheState::Kernel => "in the kernel's cache",
        CacheState::Cached | CacheState::Fraction(1.0) => "cached",
        _ => "partly cached",
    };
    let layout = table.layout().map_or("traced", Layout::word);
    let stop = if consumer.limit.or(consumer.stop_after).is_some() { " that stops early" } else { "" };
    let machine = if case.machine == Scenario::default().machine {
        String::new()
    } else {
        format!(", on {}", case.machine.written)
    };
    let clients = if case.clients.is_empty() { "" } else { ", beside other backends" };
    format!("{scan}{stop}, {layout} layout, {cache}{machine}{clients}")
}
