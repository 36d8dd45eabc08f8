//! Measurements of a real machine, for `calibrate`. Each file's kind is told from its content.

mod explain;
mod fio;
mod table;
mod timed_runs;

pub use explain::ExplainedScan;
pub use fio::FioJob;
pub use timed_runs::TimedRun;

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::text;
use crate::base::error::{Error, Result, Source};
use crate::base::limits;

#[derive(Clone, Default)]
pub struct Measurements {
    pub fio: Vec<FioJob>,
    pub explained: Vec<ExplainedScan>,
    pub runs: Vec<TimedRun>,
    /// What was left out, or may mislead.
    pub warnings: Vec<String>,
}

impl Measurements {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            all.add(path, &text::read(path, limits::DATA_BYTES)?)?;
        }
        // The order of the arguments must not change the profile.
        all.fio.sort_by(|a, b| (a.blocks, a.depth, &a.name).cmp(&(b.blocks, b.depth, &b.name)));
        Ok(all)
    }

    fn add(&mut self, path: &Path, source: &Source) -> Result<()> {
        let in_file = |cause: String| Error::new(format!("{}: {cause}", source.name));
        let has = |marker: &str| source.text.contains(marker);
        if has("\"fio version\"") {
            self.fio.extend(fio::parse(&embedded_json(source, '{')?).map_err(in_file)?);
        } else if has("\"Node Type\"") {
            self.explained.extend(explain::parse_json(&source.name, &embedded_json(source, '[')?).map_err(in_file)?);
        } else if table::find_header(source, "elapsed_ms").is_some() {
            self.runs.extend(timed_runs::parse(source, path.parent().unwrap_or(Path::new("")), &mut self.warnings)?);
        } else if has(" Scan") {
            self.explained.extend(explain::parse_text(source)?);
        } else {
            let kinds =
                "fio --output-format=json, EXPLAIN (ANALYZE, BUFFERS), or timed runs with an `elapsed_ms` column";
            return Err(in_file(format!("this is none of: {kinds}")));
        }
        Ok(())
    }
}

/// JSON among other lines: fio's warnings, or psql's header, footer and `+` at each line's end.
fn embedded_json(source: &Source, usual_opening: char) -> Result<Json> {
    let lines: Vec<&str> = source.text.lines().map(|line| line.trim_end().trim_end_matches(['+', '↵'])).collect();
    let first = lines.iter().position(|line| line.trim_start().starts_with([usual_opening, '{'])).unwrap_or(0);
    // Blank lines in place of those before it keep the line numbers of errors right.
    let text = format!("{}{}", "\n".repeat(first), lines[first..].join("\n"));
    let parsed = serde_json::Deserializer::from_str(&text).into_iter().next().unwrap_or(Ok(Json::Null));
    parsed.map_err(|cause| Error::new(format!("{}: {cause}", source.name)))
}
