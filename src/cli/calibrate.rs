use std::path::PathBuf;

use clap::Args;

use super::console::{self, Format};
use crate::base::error::{Error, Result};
use crate::import::measurements::Measurements;
use crate::report::{calibration, plot};
use crate::scenario::Library;
use crate::store::files;
use crate::study::calibrate::{Errors, calibrate, cross_validate};

/// A median error.
const POOR_FIT: f64 = 0.2;

/// Fit a machine profile to fio output, EXPLAIN output and timed runs
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim calibrate tests/data/timing/fio/*.json --out my-machine.toml")]
pub struct Calibrate {
    /// fio's JSON, EXPLAIN (ANALYZE, BUFFERS) as text or JSON, or a CSV of timed runs with its traces beside it
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to write the profile
    #[arg(long, short, value_name = "PROFILE.toml")]
    out: PathBuf,
    /// Also report each trace's error under a profile fitted without it
    #[arg(long)]
    cross_validate: bool,
    /// Draw predicted against measured in this folder
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
    /// How the fit is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Calibrate {
    pub fn execute(self, library: &Library) -> Result<()> {
        let target = self.out.canonicalize().ok();
        if target.is_some() && self.files.iter().any(|file| file.canonicalize().ok() == target) {
            return Err(Error::in_file(&self.out, "the profile would replace one of the measurements"));
        }
        let measurements = Measurements::read(&self.files)?;
        if self.cross_validate && measurements.runs.is_empty() {
            library.warn("--cross-validate needs timed runs, and there are none".into());
        }
        let progress = console::progress("trials", None);
        let fit = calibrate(&measurements, &|| progress.inc(1))?;
        let held_out =
            if self.cross_validate { cross_validate(&measurements, &|| progress.inc(1))? } else { Vec::new() };
        drop(progress);
        if Errors::of(fit.comparisons.iter()).is_some_and(|errors| errors.median > POOR_FIT) {
            library.warn("the fit is poor, so the measurements may be noisy or contradict each other".into());
        }
        files::write(&self.out, calibration::profile(&fit, &measurements))?;
        console::remark(format!("wrote {0}; use it with --set machine={0}", self.out.display()));
        if let Some(folder) = &self.plots {
            plot::save(folder, &[("calibration".into(), plot::agreement(&fit.comparisons, &held_out))])?;
        }
        self.format.print(|| calibration::page(&fit, &held_out), || calibration::json(&fit, &held_out))
    }
}
