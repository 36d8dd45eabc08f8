use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::console::{self, Format};
use super::inputs::value_of;
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::format::{percent, plural};
use crate::engine::config::KernelSettings;
use crate::native::Install;
use crate::postgres::throwaway;
use crate::postgres::throwaway::Scratch;
use crate::report::{calibration, plot};
use crate::scenario::Loader;
use crate::store::files;
use crate::store::seal::Content;
use crate::study::calibrate::measurements::Measurements;
use crate::study::calibrate::survey::{self, Survey};
use crate::study::calibrate::{Calibrator, Errors, Evidence, Known};

const PLOT: &str = "calibration";

/// A job that the profile misses by more than this is named.
const POOR_JOB: f64 = 0.15;

/// A fit with a larger median error than this gets a warning.
const POOR_FIT: f64 = 0.2;

/// Fit a machine profile to runs on a real server, or to fio output, EXPLAIN output and timed runs
#[derive(Args)]
#[command(
    after_help = "Examples:\n  prefetchsim calibrate --server ~/pg-master/bin --data /mnt/disk --out my-machine.toml\n  \
    prefetchsim calibrate tests/data/timing/fio/*.json --out my-machine.toml"
)]
pub struct Calibrate {
    /// fio's JSON, EXPLAIN (ANALYZE, BUFFERS) as text or JSON, or a CSV of timed runs with its traces beside it
    #[arg(required_unless_present = "server", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Time a fixed set of runs on a throwaway server of this PostgreSQL, and fit those too. They are saved in a folder
    /// beside the profile
    #[arg(long, value_name = "BINDIR")]
    server: Option<PathBuf>,
    /// A folder on the disk that --server is to measure [default: the temporary folder]
    #[arg(long, value_name = "DIR", requires = "server")]
    data: Option<PathBuf>,
    /// Where to write the profile [default with --server: machine.toml]
    #[arg(long, short, value_name = "PROFILE.toml", required_unless_present = "server")]
    out: Option<PathBuf>,
    /// The machine's cores [default: found with --server, fitted to whole queries, and otherwise unlimited]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    cores: Option<u32>,
    /// The device's read_ahead_kb, such as 512kB [default: found with --server, fitted to whole queries, and otherwise 128kB]
    #[arg(long, value_name = "SIZE", value_parser = value_of::<u64>(KernelSettings::READ_AHEAD))]
    read_ahead: Option<u64>,
    /// Fit again without each table of the timed runs, and report how well that table is then predicted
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
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let mut measurements = Measurements::read(&self.files)?;
        let out = self.out.clone().unwrap_or("machine.toml".into());
        let plots = self.plots.iter().flat_map(|folder| plot::files(folder, PLOT));
        let outputs = self.overwrite.outputs();
        outputs.allow(plots.chain(Content::Profile.at([&out])))?;
        let (mut known, mut left_out) = (Known { cores: self.cores, read_ahead: self.read_ahead }, None);
        if let Some(server) = &self.server {
            let [timings, others] = self.survey(&Install::open(server)?, &out, &mut known, loader)?;
            measurements = Measurements::read(&[&self.files[..], &[timings]].concat())?;
            left_out = Some(Measurements::read(&[others])?);
        }
        measurements.warnings.iter().for_each(|warning| loader.warn(warning.clone()));
        if self.cross_validate && measurements.runs.is_empty() {
            loader.warn("--cross-validate needs timed runs, and there are none".into());
        }
        let progress = console::progress("trials", None);
        let calibrator = Calibrator { loader, known, progress: &|| progress.inc(1) };
        let fit = calibrator.fit(&measurements)?;
        let mut held_out = if self.cross_validate { calibrator.cross_validate(&measurements)? } else { Vec::new() };
        if let Some(left_out) = &left_out {
            held_out.extend(calibrator.predict(left_out, &fit.machine)?);
        }
        drop(progress);
        if Errors::of(fit.comparisons.iter()).is_some_and(|errors| errors.median > POOR_FIT) {
            loader.warn("the fit is poor, so the measurements may be noisy or contradict each other".into());
        }
        let missed = fit.comparisons.iter().filter(|job| job.evidence == Evidence::Fio && job.error() > POOR_JOB);
        if let Some(worst) = missed.clone().max_by(|a, b| a.error().total_cmp(&b.error()))
            && measurements.runs.is_empty()
        {
            loader.warn(format!(
                "the profile misses {} by over {}, `{}` by {}, so predictions for reads like those will be as far off; \
                 the model cannot follow a device that reorders its reads, or whose latency jumps with their size or number",
                plural(missed.count() as u64, "fio job"),
                percent(POOR_JOB),
                worst.name,
                percent(worst.error())
            ));
        }
        outputs.write(&out, Content::Profile, calibration::profile(&fit, &measurements, known))?;
        console::remark(format!("wrote {0}; use it with --set machine={0}", out.display()));
        if let Some(folder) = &self.plots {
            plot::save(folder, &[(PLOT.into(), plot::agreement(&fit.comparisons, &held_out))], outputs)?;
        }
        self.format.print(|| calibration::page(&fit, &held_out), || calibration::json(&fit, &held_out))
    }

    /// Times the server's runs and saves them. Returns the files of those to be fitted, and of those to be left out.
    fn survey(
        &self,
        server: &Install,
        profile: &Path,
        known: &mut Known,
        loader: &Arc<Loader>,
    ) -> Result<[PathBuf; 2]> {
        let mut name = profile.file_stem().unwrap_or_default().to_owned();
        name.push("-runs");
        let folder = profile.with_file_name(name);
        let paths: Vec<PathBuf> = survey::paths().iter().map(|path| folder.join(path)).collect();
        self.overwrite.outputs().allow_unrepeatable(&paths.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        let scratch = Scratch::new(&self.data.clone().unwrap_or_else(std::env::temp_dir))?;
        scratch.check_is_on_disk()?;
        let progress = console::progress("runs", Some(0));
        console::remark(format!("timing runs in {}; keep the machine idle for some minutes", scratch.path().display()));
        let texts = Survey { server, scratch: &scratch, loader }.run(&|done, all| {
            progress.set_length(all);
            progress.set_position(done);
        })?;
        known.cores =
            known.cores.or(std::thread::available_parallelism().ok().map(|cores| cores.get().min(1024) as u32));
        if known.read_ahead.is_none() {
            known.read_ahead = throwaway::read_ahead(scratch.path())?;
        }
        drop((progress, scratch));
        for (path, text) in paths.iter().zip(texts) {
            files::prepare_folder_of(path)?;
            files::write(path, text)?;
        }
        console::remark(format!("saved the runs in {}", folder.display()));
        Ok(survey::TIMINGS.map(|name| folder.join(name)))
    }
}
