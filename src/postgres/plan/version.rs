//! What the form of a plan tells of the server that made it.

use std::ops::RangeInclusive;

use serde_json::Value as Json;

/// Set where a text plan's `I/O Timings` have a form that version 17 no longer prints.
pub const OLD_TIMINGS: &str = "I/O Read Time";
/// The setting that the index prefetching patch adds.
pub const PREFETCH_SWITCH: &str = "enable_indexscan_prefetch";
const SETTINGS_OF_19: [&str; 4] = [PREFETCH_SWITCH, "io_min_workers", "io_max_workers", "enable_eager_aggregate"];

/// The versions that could have printed these nodes. 16 also stands for anything older.
pub fn possible(plan: &Json, nodes: &[&Json]) -> RangeInclusive<u32> {
    let any = |test: &dyn Fn(&Json) -> bool| nodes.iter().any(|node| test(node));
    let has = |key: &str| any(&|node| node.get(key).is_some());
    // Before version 19, subplans had numbers.
    let has_named_subplan = any(&|node| {
        let name = node["Subplan Name"].as_str().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
        ["expr_", "exists_", "any_", "minmax_"].iter().any(|prefix| name.starts_with(prefix))
    });
    let has_new_setting = SETTINGS_OF_19.iter().any(|name| plan["Settings"].get(name).is_some());
    if has("Prefetch Capacity") || has_named_subplan || has_new_setting {
        19..=19
    } else if has("Index Searches") || any(&|node| node["Actual Rows"].is_f64()) {
        18..=19
    } else if has(OLD_TIMINGS) {
        16..=16
    } else {
        16..=17
    }
}
