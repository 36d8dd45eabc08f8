//! A hunted case in a few words. Its scenario has the rest.

use crate::engine::config::{Consumer, JoinKind, JoinSettings, ScanKind, ScanSettings};
use crate::scenario::Draft;
use crate::scenario::keys::TopKeys;
use crate::workload::CacheSettings;
use crate::workload::cache::CacheState;

pub fn describe(case: &Draft) -> String {
    let join = case.join();
    let table = join.as_ref().unwrap_or(case);
    let scan = match (join.as_ref().and_then(|join| join.get(JoinSettings::kind)), case.get(ScanSettings::kind)) {
        (Some(JoinKind::Merge), _) => "a merge join",
        (Some(JoinKind::NestedLoop), _) => "a nested loop",
        (_, Some(ScanKind::Bitmap)) => "a bitmap scan",
        (_, Some(ScanKind::Sequential)) => "a sequential scan",
        _ if case.has(Consumer::rescans) => "a rescanned index scan",
        _ if case.has(Consumer::restore_every) => "an index scan with restores",
        _ => "an index scan",
    };
    let cache = match table.get(CacheSettings::heap) {
        Some(CacheState::Cold) => "cold",
        Some(CacheState::Kernel) => "in the kernel's cache",
        Some(CacheState::Fraction(1.0)) => "cached",
        _ => "partly cached",
    };
    let layout = table.layout_name().unwrap_or("sequential");
    let stop = if case.has(Consumer::limit) || case.has(Consumer::stop_after) { " that stops early" } else { "" };
    let machine = case.get(TopKeys::machine).map_or(String::new(), |machine| format!(", on {machine}"));
    let clients = if case.has_client() { ", beside other backends" } else { "" };
    format!("{scan}{stop}, {layout} layout, {cache}{machine}{clients}")
}
