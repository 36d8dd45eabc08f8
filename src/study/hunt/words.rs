//! A hunted case in a few words. Its scenario has the rest.

use serde_json::Value as Json;

pub fn describe(case: &Json) -> String {
    let (join, consumer) = (&case["join"][0], &case["consumer"]);
    let table = if join.is_null() { case } else { join };
    let has = |key: &str| consumer.get(key).is_some();
    let scan = match (join["kind"].as_str(), case["scan"]["kind"].as_str()) {
        (Some("merge"), _) => "a merge join",
        (Some(_), _) => "a nested loop",
        (_, Some("bitmap")) => "a bitmap scan",
        (_, Some("sequential")) => "a sequential scan",
        _ if has("rescans") => "a rescanned index scan",
        _ if has("restore_every") => "an index scan with restores",
        _ => "an index scan",
    };
    let cache = match table["cache"]["heap"].as_str() {
        Some("cold") => "cold",
        Some("os") => "in the kernel's cache",
        Some("cached") => "cached",
        _ => "partly cached",
    };
    let layout = table["workload"]["layout"].as_str().unwrap_or("sequential");
    let stop = if has("limit") || has("stop_after") { " that stops early" } else { "" };
    let machine = case["machine"].as_str().map_or(String::new(), |machine| format!(", on {machine}"));
    let clients = if case.get("client").is_some() { ", beside other backends" } else { "" };
    format!("{scan}{stop}, {layout} layout, {cache}{machine}{clients}")
}
