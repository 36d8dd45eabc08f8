//! Measurements of a real machine, for `calibrate`. Each file's kind is told from its content.

mod explain;
mod fio;
mod timed_runs;

pub use explain::ExplainedScan;
pub use fio::FioJob;
pub use timed_runs::{TimedRun, parse as timed_runs};

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result, Source};
use crate::base::input::{table, text};
use crate::base::limits;
use crate::postgres::plan;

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
        explain::drop_mixed(&mut all.explained, &mut all.warnings);
        all.warn_of_gaps();
        Ok(all)
    }

    fn add(&mut self, path: &Path, source: &Source) -> Result<()> {
        let refusal = |cause: &str| Err(Error::new(format!("{}: {cause}", source.name)));
        // A short row of timed runs becomes a whole scenario.
        text::check_memory(source, 200)?;
        if source.text.contains("\"fio version\"") {
            self.fio.extend(fio::parse(source, &mut self.warnings)?);
        } else if source.text.contains("(groupid=") {
            return refusal("this is fio's text output; run fio with --output-format=json");
        } else if plan::is_plan(source) {
            self.explained.extend(explain::parse(source, &mut self.warnings)?);
        } else if table::find_header(source, "elapsed_ms").is_some() {
            self.runs.extend(timed_runs::parse(source, path.parent().unwrap_or(Path::new("")), &mut self.warnings)?);
        } else {
            return refusal(
                "this is none of: fio --output-format=json, EXPLAIN (ANALYZE, BUFFERS), or timed runs with an `elapsed_ms` column",
            );
        }
        Ok(())
    }

    fn warn_of_gaps(&mut self) {
        let has_random =
            |test: fn(&FioJob) -> bool| self.fio.iter().any(|job| !job.sequential && job.blocks == 1 && test(job));
        let has_latency =
            has_random(|job| job.depth == 1) || self.explained.iter().any(|scan| scan.device_read_nanos().is_some());
        let gaps = [
            (
                !has_latency,
                "NO JOB RAN AT DEPTH 1, so the latency is a guess, and every time without prefetching may be \
                far off. Add a job with rw=randread bs=8k iodepth=1",
            ),
            (
                !has_random(|job| job.depth > 1),
                "no job of small random reads ran at a depth above 1, so the profile has no \
                cap on IOPS and may promise too much. Add a job with rw=randread bs=8k iodepth=32",
            ),
        ];
        let gaps = gaps.into_iter().filter(|(is_gap, _)| *is_gap && !self.fio.is_empty() && self.runs.is_empty());
        self.warnings.extend(gaps.map(|(_, warning)| warning.into()));
    }
}
