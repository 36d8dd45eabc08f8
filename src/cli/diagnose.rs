use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::console::{self, Format};
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::base::format::plural;
use crate::base::input::text;
use crate::base::limits;
use crate::postgres::plan::Plans;
use crate::report;
use crate::report::diagnose::Diagnosis;
use crate::scenario::{Arguments, Loader};
use crate::store::files;
use crate::store::outputs;
use crate::store::seal::Content;
use crate::study::diagnose::census::Census;
use crate::study::diagnose::server::Servers;
use crate::study::diagnose::{Question, UserKeys, diagnose};

/// Say where a statement's time went, and predict its time with another plan, other settings or prefetching
#[derive(Args)]
#[command(
    after_help = "Example:\n  psql -c 'SET track_io_timing = on' -c 'EXPLAIN (ANALYZE, BUFFERS) SELECT ...' | prefetchsim diagnose"
)]
pub struct Diagnose {
    /// The output of EXPLAIN (ANALYZE, BUFFERS), as text, JSON or YAML, or a log of auto_explain
    #[arg(value_name = "PLAN", default_value = "-")]
    plans: Vec<PathBuf>,
    /// The policy that index scans would prefetch with. pg19 stands for the index prefetching patch
    #[arg(long = "policy", short, value_name = "P", num_args = 1, default_value = "pg19")]
    policies: Vec<String>,
    /// What you know of the server, such as postgres.io_method=io_uring or machine=ebs-gp3
    #[arg(long = "set", short, value_name = "KEY=VALUE")]
    sets: Vec<String>,
    /// A change to predict, such as postgres.io_workers=8 or machine=ebs-io2. Several are taken together
    #[arg(long = "try", short, value_name = "KEY=VALUE")]
    tries: Vec<String>,
    /// Write scenarios that give the plan's figures to this folder, for `run` and `measure`
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How the answer is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

/// The number of the scan, if this is the name of one of its scenarios.
fn scan_of_file(name: &str) -> Option<usize> {
    let (scan, layout) = name.strip_prefix("scan-")?.strip_suffix(".toml")?.split_once("-layout-")?;
    layout.parse::<u32>().and(scan.parse()).ok()
}

impl Diagnose {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let (known, tried) =
            (UserKeys::new("--set", &self.sets, loader)?, UserKeys::new("--try", &self.tries, loader)?);
        // A statement with nothing to simulate would let a wrong policy pass.
        let policies = Arguments {
            policies: self.policies.clone(),
            sets: [&known.for_policies[..], &tried.for_policies].concat(),
        };
        policies.listed_policies(loader)?;
        let plans = self.plans.iter().map(|path| Plans::of(&text::read(path, limits::DATA_BYTES)?));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        let question = Question { policies: &self.policies, known, tried, loader, servers: Servers::new(&plans)? };
        let census = Census::of(&plans, &question)?;
        if let Some(folder) = &self.out {
            files::check_writable(folder).and_then(|()| files::create_folder(folder))?;
            let in_the_way = files::named(folder, |name| scan_of_file(name).is_some_and(|scan| scan <= census.scans))?;
            self.overwrite.outputs().allow(Content::Scenario.at(in_the_way))?;
        }
        let progress = console::progress("scans", Some(0));
        let show_progress = |done: usize, all: usize| {
            progress.set_length(all as u64);
            progress.set_position(done as u64);
        };
        let each_statement = self.out.is_some() || self.format == Format::Json;
        let statements = census.statements;
        let diagnosis = diagnose(&plans, census, &question, each_statement, &show_progress, |findings| {
            Diagnosis::of(findings, statements, &question)
        })?;
        drop(progress);
        if let Some(folder) = &self.out {
            self.save_scenarios(folder, &diagnosis)?;
        }
        self.format
            .print(|| report::diagnose::page(&diagnosis), || report::diagnose::json(&diagnosis, &plans, &question))
    }

    fn save_scenarios(&self, folder: &Path, diagnosis: &Diagnosis) -> Result<()> {
        outputs::remove_stale(Content::Scenario.at(files::named(folder, |name| scan_of_file(name).is_some())?));
        for (scan, scenarios) in &diagnosis.scenarios {
            for (layout, scenario) in (1..).zip(scenarios) {
                let path = folder.join(format!("scan-{scan}-layout-{layout}.toml"));
                self.overwrite.outputs().write(&path, Content::Scenario, scenario)?;
            }
        }
        let count = diagnosis.scenarios.iter().map(|(_, scenarios)| scenarios.len() as u64).sum();
        console::remark(format!("wrote {} to {}", plural(count, "scenario"), folder.display()));
        Ok(())
    }
}
