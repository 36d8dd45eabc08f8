use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::console::{self, Format};
use super::overwrite::Overwrite;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::words::plural;
use crate::import::plan::{self, Scan};
use crate::import::text;
use crate::report;
use crate::scenario::{self, Library};
use crate::store::outputs;
use crate::store::{FORMAT, files};
use crate::study::diagnose::{Diagnosis, diagnose};

/// Diagnosing a scan takes about a second.
const MAX_SCANS: usize = 200;

/// Say what limited each scan of a plan, and predict its time with prefetching and other settings
#[derive(Args)]
#[command(after_help = "Example:\n  psql -c 'EXPLAIN (ANALYZE, BUFFERS) SELECT ...' | prefetchsim diagnose")]
pub struct Diagnose {
    /// The output of EXPLAIN (ANALYZE, BUFFERS), as text or JSON, or a log of auto_explain
    #[arg(value_name = "PLAN", default_value = "-")]
    plans: Vec<PathBuf>,
    /// A policy to predict; pg19 is the patch
    #[arg(long = "policy", short, value_name = "P", num_args = 1, default_value = "pg19")]
    policies: Vec<String>,
    /// What you know of the server, such as postgres.io_method=io_uring or machine=ebs-gp3
    #[arg(long = "set", short, value_name = "KEY=VALUE")]
    sets: Vec<String>,
    /// Write the layouts that fit to this folder, as scenarios
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How the answer is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

fn is_scenario_file(name: &str) -> bool {
    let numbers = name.strip_prefix("scan-").and_then(|rest| rest.strip_suffix(".toml")?.split_once("-layout-"));
    numbers.is_some_and(|(scan, layout)| scan.parse::<u32>().is_ok() && layout.parse::<u32>().is_ok())
}

impl Diagnose {
    pub fn execute(self, library: &Arc<Library>) -> Result<()> {
        if let Some(set) = self
            .sets
            .iter()
            .find(|set| ["workload", "scan", "consumer", "sweep", "client"].iter().any(|s| set.starts_with(s)))
        {
            return Err(Error::new(format!(
                "--set {set}: the plan says what the scan is; --set is for the server and the machine"
            )));
        }
        let (mut scans, mut warnings) = (Vec::new(), Vec::new());
        for path in &self.plans {
            let found = plan::scans(&text::read(path, limits::DATA_BYTES)?, &mut warnings)?;
            if let Some(scan) = found.first().filter(|_| found.iter().all(|scan| scan.buffers.is_none())) {
                return Err(scan.error("the scan has no `Buffers`; use EXPLAIN (ANALYZE, BUFFERS)"));
            }
            scans.extend(found.into_iter().filter(|scan: &Scan| scan.buffers.is_some_and(|[_, reads]| reads > 0.0)));
        }
        warnings.into_iter().for_each(|warning| library.warn(warning));
        if scans.len() > MAX_SCANS {
            return Err(Error::new(format!(
                "{} scans read blocks, and the limit is {MAX_SCANS}; give fewer plans",
                scans.len()
            )));
        }
        self.out.as_deref().map(files::create_folder).transpose()?;
        let earlier = self.out.as_ref().map_or(Ok(Vec::new()), |folder| files::named(folder, is_scenario_file))?;
        self.overwrite.outputs().allow(&earlier)?;
        let progress = console::progress("scans", Some(scans.len() as u64));
        let each = progress.wrap_iter(scans.iter()).map(|scan| diagnose(scan, &self.policies, &self.sets, library));
        let diagnoses: Vec<Diagnosis> = each.collect::<Result<_>>()?;
        drop(progress);
        if let Some(folder) = &self.out {
            outputs::remove_stale(&earlier);
            for (scan, diagnosis) in (1..).zip(&diagnoses) {
                for (layout, tree) in (1..).zip(&diagnosis.scenarios) {
                    let text = outputs::toml_with_checksum(&scenario::file_text(tree));
                    files::write(&folder.join(format!("scan-{scan}-layout-{layout}.toml")), text)?;
                }
            }
            let count = diagnoses.iter().map(|diagnosis| diagnosis.scenarios.len() as u64).sum();
            console::remark(format!("wrote {} to {}", plural(count, "scenario"), folder.display()));
        }
        self.format.print(|| report::diagnose::page(&diagnoses), || json!({ "format": FORMAT, "scans": diagnoses }))
    }
}
