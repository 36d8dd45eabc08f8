use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;

use super::inputs::Inputs;
use super::results::Output;
use super::{console, fault};
use crate::base::error::{Error, Result};
use crate::engine::Detail;
use crate::report::perfetto;
use crate::scenario::Loader;
use crate::store::Results;
use crate::store::journal::Journal;
use crate::store::outputs::Outputs;
use crate::store::seal::Content;
use crate::store::shard::Shard;
use crate::study::sweep::SweepRunner;

/// Simulate a scenario under each policy, and say what limited each one
#[derive(Args)]
#[command(after_help = "Examples:\n  prefetchsim run orders --out out\n  \
    prefetchsim run orders --policy pg19 --set machine=ebs-gp3 --format explain\n  \
    prefetchsim run accounts --set 'sweep.postgres.io_workers=[1,3,8]'\n  \
    prefetchsim run --policy ~/mine/bin --setup tables.sql --statement vacuum.sql --set machine=ebs-gp3")]
pub struct Run {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    output: Output,
    /// Split the sweep into N parts and run only part I, counted from 1. `merge` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Write the first repeat's timeline to this file, for ui.perfetto.dev
    #[arg(long, value_name = "FILE", conflicts_with = "shard")]
    perfetto: Option<PathBuf>,
}

impl Run {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let (document, arguments) = self.inputs.open()?;
        let sweep = document.parse(&arguments, loader)?;
        if self.perfetto.is_some() && sweep.points() > 1 {
            return Err(Error::new("--perfetto shows one point; fix each swept key with --set"));
        }
        let runner = SweepRunner::check(&sweep)?;
        let mut results = Results::of(&sweep, self.shard)?;
        let mut folder = self.output.prepare(&results, self.perfetto.as_deref())?;
        let natives = sweep.first.policies.iter().filter(|entry| entry.is_native());
        if let Some((counting, other)) =
            natives.clone().find(|own| own.counts_blocks()).zip(natives.clone().find(|own| !own.counts_blocks()))
        {
            loader.warn(format!(
                "`{}` pays for its basic blocks, and `{}` does not count its own",
                counting.name, other.name
            ));
        }
        console::show_warnings(loader);

        let (journal, done) = folder.as_ref().map(|folder| folder.journal()).transpose()?.unzip();
        let mut done: HashMap<_, _> = done.unwrap_or_default();
        done.extend(
            folder
                .as_mut()
                .and_then(|folder| folder.earlier.take())
                .into_iter()
                .flat_map(|found| runner.numbered(found)),
        );
        let runs = runner.runs(self.shard.unwrap_or(Shard::WHOLE), self.output.needs_baseline(!sweep.axes.is_empty()));
        let left = runs.iter().filter(|run| !done.contains_key(run)).count();
        if left < runs.len() {
            console::remark(format!("resuming: {} of {} runs are already done", runs.len() - left, runs.len()));
        }
        let progress = console::progress("runs", Some(left as u64));
        let is_disk_full = AtomicBool::new(false);
        let finished = |run: usize, measured: &_| {
            progress.inc(1);
            let recorded = journal.as_ref().map_or(Ok(()), |journal| journal.record(run, measured));
            recorded.inspect_err(|_| is_disk_full.store(true, Ordering::Relaxed))
        };
        if let Err(error) = runner.execute(&runs, done, &finished, &mut results) {
            // The scenario has an error, so its journal could never be resumed, and would block the corrected one.
            if !is_disk_full.into_inner() {
                journal.map(Journal::remove).transpose()?;
            }
            let explained = |found| fault::of_run(&found, self.perfetto.as_deref(), self.output.outputs());
            return Err(runner.fault(&error).map_or(error, explained));
        }
        drop(progress);

        if let Some((folder, journal)) = folder.as_ref().zip(journal) {
            self.output.save_results(folder, &results)?;
            journal.remove()?;
            let is_one_point = sweep.axes.is_empty() && self.shard.is_none();
            let timelines = if is_one_point {
                runner.timelines(Detail::Slices)?.into_iter().flatten().collect()
            } else {
                Vec::new()
            };
            self.output.save_plots(folder, &results, &timelines)?;
        }
        if let Some(path) = &self.perfetto {
            export_timeline(&runner, path, self.output.outputs())?;
        }
        self.output.print(&results, Some(&sweep))
    }
}

fn export_timeline(runner: &SweepRunner, path: &Path, outputs: Outputs) -> Result<()> {
    let timelines: Vec<_> = runner.timelines(Detail::Events)?.into_iter().take(runner.sweep.listed).flatten().collect();
    for named in timelines.iter().filter(|named| named.timeline.is_truncated()) {
        runner
            .sweep
            .loader
            .warn(format!("{} has too many events, so its timeline ends early; try a LIMIT", named.name()));
    }
    outputs.write_with(path, Content::Timeline, |out| perfetto::write(out, &timelines))
}
