use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::console::{self, Format};
use super::inputs::value_of;
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::words::{percent, plural};
use crate::engine::config::KernelSettings;
use crate::import::measurements::Measurements;
use crate::report::{calibration, plot};
use crate::scenario::Library;
use crate::store::files;
use crate::store::outputs::{Content, toml_with_checksum};
use crate::study::calibrate::{Calibrator, Errors, Evidence, Known};

const PLOT: &str = "calibration";

/// A job that the profile misses by more than this is named.
const POOR_JOB: f64 = 0.15;

/// A fit with a larger median error than this gets a warning.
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
    /// The machine's cores [default: fitted to whole queries, and otherwise unlimited]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    cores: Option<u32>,
    /// The device's read_ahead_kb, such as 512kB [default: fitted to whole queries, and otherwise 128kB]
    #[arg(long, value_name = "SIZE", value_parser = value_of::<u64>(KernelSettings::READ_AHEAD))]
    read_ahead: Option<u64>,
    /// Also report each trace's error under a profile fitted without it
    #[arg(long)]
    cross_validate: bool,
    /// Draw predicted against measured in this folder
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How the fit is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Calibrate {
    pub fn execute(self, library: &Arc<Library>) -> Result<()> {
        let measurements = Measurements::read(&self.files)?;
        let plots = self.plots.iter().flat_map(|folder| plot::files(folder, PLOT));
        self.overwrite.outputs().allow(plots.chain([self.out.clone()]))?;
        self.overwrite.outputs().allow_as(&self.out, Content::Toml)?;
        measurements.warnings.iter().for_each(|warning| library.warn(warning.clone()));
        if self.cross_validate && measurements.runs.is_empty() {
            library.warn("--cross-validate needs timed runs, and there are none".into());
        }
        let progress = console::progress("trials", None);
        let known = Known { cores: self.cores, read_ahead: self.read_ahead };
        let calibrator = Calibrator { library, known, progress: &|| progress.inc(1) };
        let fit = calibrator.fit(&measurements)?;
        let held_out = if self.cross_validate { calibrator.cross_validate(&measurements)? } else { Vec::new() };
        drop(progress);
        if Errors::of(fit.comparisons.iter()).is_some_and(|errors| errors.median > POOR_FIT) {
            library.warn("the fit is poor, so the measurements may be noisy or contradict each other".into());
        }
        let missed = fit.comparisons.iter().filter(|job| job.evidence == Evidence::Fio && job.error() > POOR_JOB);
        if let Some(worst) =
            missed.clone().max_by(|a, b| a.error().total_cmp(&b.error())).filter(|_| measurements.runs.is_empty())
        {
            library.warn(format!(
                "the profile misses {} by over {}, `{}` by {}; the model has no reordering and no step in latency",
                plural(missed.count() as u64, "fio job"),
                percent(POOR_JOB),
                worst.name,
                percent(worst.error())
            ));
        }
        files::write(&self.out, toml_with_checksum(&calibration::profile(&fit, &measurements, known)))?;
        console::remark(format!("wrote {0}; use it with --set machine={0}", self.out.display()));
        if let Some(folder) = &self.plots {
            plot::save(folder, &[(PLOT.into(), plot::agreement(&fit.comparisons, &held_out))])?;
        }
        self.format.print(|| calibration::page(&fit, &held_out), || calibration::json(&fit, &held_out))
    }
}
