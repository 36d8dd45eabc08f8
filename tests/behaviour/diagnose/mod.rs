//! From a plan to its cause and its cure.

mod accuracy;
mod envelopes;
mod evidence;
mod logs;
mod plans;
mod reconciling;
mod scans;
mod settings;
mod unknowns;

use serde_json::Value as Json;

use crate::support::{Folder, number, one_line, path};

/// A plan of one scan, as version 18 prints it.
fn plan(node: &str, buffers: &str, read_ms: f64, total_ms: f64) -> String {
    format!(
        "{node} on t (actual time=0.1..{total_ms} rows=30000.00 loops=1)\n  Buffers: shared {buffers}\n  I/O Timings: shared read={read_ms}\n"
    )
}

/// What is said of one statement, as JSON and as a page without its line breaks.
struct Answer {
    json: Json,
    page: String,
    lines: usize,
}

impl Answer {
    fn of_file(name: &str, flags: &str) -> Self {
        Self::of_command(&Folder::new(), &format!("diagnose '{}' {flags}", path(&format!("tests/data/{name}"))))
    }

    fn of_text(text: &str, flags: &str) -> Self {
        Self::of_command(Folder::new().write("plan", text), &format!("diagnose plan {flags}"))
    }

    fn of_command(folder: &Folder, command: &str) -> Self {
        let printed = folder.run(command);
        let page = one_line(&printed);
        Self { json: folder.json(command)["statements"][0].take(), page, lines: printed.lines().count() }
    }

    fn of_plan(name: &str) -> Self {
        Self::of_file(&format!("plans/{name}"), "")
    }

    /// The largest part: its node, its time to the millisecond, and its reads.
    fn main_part(&self) -> (&str, f64, f64) {
        let part = &self.json["parts"][0];
        (part["node"].as_str().unwrap(), number(&part["ms"]).round(), number(&part["blocks_read"]))
    }

    fn predicts_nothing(&self) -> bool {
        self.cures().iter().all(|cure| cure["likely_ms"].is_null()) && self.page.contains("nothing is predicted")
    }

    fn range_holds(&self, cure: &Json, real_ms: f64) -> bool {
        (number(&cure["low_ms"])..=number(&cure["high_ms"])).contains(&real_ms)
    }

    fn cures(&self) -> &[Json] {
        self.json["cures"].as_array().unwrap()
    }

    fn first(&self, kind: &str) -> Option<&Json> {
        self.cures().iter().find(|cure| cure["kind"] == kind)
    }

    fn speedup(&self, cure: &Json, figure: &str) -> f64 {
        number(&self.json["measured_ms"]) / number(&cure[figure])
    }

    /// The greatest of the likeliest speed-ups.
    fn best_speedup(&self) -> f64 {
        let simulated = self.cures().iter().filter(|cure| !cure["likely_ms"].is_null());
        simulated.map(|cure| self.speedup(cure, "likely_ms")).fold(0.0, f64::max)
    }
}
