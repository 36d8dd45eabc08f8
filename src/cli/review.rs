use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::Verdict;
use super::console::{self, Format};
use super::inputs::{PolicyPair, SuiteFiles, percentage};
use super::overwrite::Overwrite;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::words::times;
use crate::report::{self, review::mail};
use crate::scenario::Library;
use crate::store::cache::RunCache;
use crate::store::files;
use crate::store::outputs::{self, Content};
use crate::study::experiment::{SCRIPT_FILES, Scripts};
use crate::study::hunt::Effort;
use crate::study::review::{Case, PATCH_FILE, case_files, review};

/// Judge a policy against a baseline: a verdict, where it helps and hurts, and why
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim review 2d+1 --baseline doubling --out review")]
pub struct Review {
    #[command(flatten)]
    policies: PolicyPair,
    /// Write review.html, review.txt, review.json and the cases that they show to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// Exit with 1 if any case of the suite is slower than the baseline by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_regression: Option<f64>,
    #[command(flatten)]
    suite: SuiteFiles,
    /// How many further cases to search for a loss that the suite misses; 0 skips the search
    #[arg(long, value_name = "N", default_value_t = Effort::SHORT.cases as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=limits::RUNS))]
    hunt_cases: u64,
    /// Simulate the baseline again instead of using the runs that earlier reviews have kept
    #[arg(long)]
    no_cache: bool,
    /// How the review is printed. `table` is the text for a mail, and `markdown` has all the detail
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

/// What an earlier review may have left beside its mail, apart from its wins and losses.
fn attachments() -> impl Iterator<Item = &'static str> {
    SCRIPT_FILES.into_iter().chain([PATCH_FILE, report::hunt::FILE])
}

impl Review {
    pub fn execute(self, library: &Arc<Library>) -> Result<Verdict> {
        let mut experiment = self.policies.experiment(library)?;
        let suite = self.suite.check(&experiment)?;
        let patch = experiment.difference()?.patch.map(|_| PATCH_FILE);
        if let Some(out) = &self.out {
            let reports = ["review.html", "review.txt", "review.json"].into_iter().chain(patch);
            let cases = case_files().chain((self.hunt_cases > 0).then(|| report::hunt::FILE.into()));
            let scripts = experiment.scripts().map(|(name, _)| name);
            let names =
                Content::Report.at(reports).chain(Content::ReviewCase.at(cases)).chain(Content::Script.at(scripts));
            self.overwrite.outputs().allow(names.map(|(name, content)| (out.join(name), content)))?;
        }
        let warn = |error: Error| library.warn(format!("the cache of runs is not kept: {error}; --no-cache skips it"));
        if !self.no_cache {
            experiment.cache = RunCache::of_user().map_err(warn).ok().map(Arc::new);
        }
        let progress = console::progress("cases", Some(suite.len() as u64 + self.hunt_cases));
        let effort = Effort { cases: self.hunt_cases as usize, ..Effort::SHORT };
        let review = review(&experiment, &suite, &effort, &|| progress.inc(1));
        drop(progress);
        // What has been run is worth keeping even if the policy has failed.
        experiment.cache.iter().for_each(|cache| cache.save().unwrap_or_else(warn));
        let review = review?;
        if let Some(out) = &self.out {
            files::write(&out.join("review.html"), report::review::html(&review)?)?;
            files::write(&out.join("review.txt"), mail::text(&review))?;
            files::write(&out.join("review.json"), format!("{:#}\n", report::review::json(&review)))?;
            let earlier = attachments().map(String::from).chain(case_files()).map(|name| out.join(name));
            outputs::remove_stale(earlier, &[Content::ReviewCase, Content::Script, Content::Report]);
            for (name, case) in review.saved_cases() {
                files::write(&out.join(name), outputs::review_case_with_checksum(&case.scenario))?;
            }
            for (name, script) in experiment.scripts() {
                files::write(&out.join(name), outputs::script_with_checksum(&script))?;
            }
            if let Some((name, patch)) = review.patch_file().zip(review.difference.patch.as_ref()) {
                files::write(&out.join(name), outputs::text_with_checksum(patch))?;
            }
            if let Some(hunt) = &review.hunt {
                let scenario = report::hunt::scenario(&experiment, &hunt.worst, Scripts::Beside);
                files::write(&out.join(report::hunt::FILE), outputs::review_case_with_checksum(&scenario))?;
            }
            console::remark(format!(
                "wrote {}, with review.txt, review.json and its cases",
                out.join("review.html").display()
            ));
        } else if self.format == Format::Table {
            console::remark("no files were written; add --out DIR to save those that this mail names");
        }
        match self.format {
            Format::Table if console::width() >= mail::WIDTH => console::print(&mail::text(&review))?,
            Format::Table => console::print(&mail::page(&review).text(console::width()))?,
            format => format.print(|| report::review::page(&review), || report::review::json(&review))?,
        }
        let loss = |case: &Case| case.confirmed().max(case.confirmed_for_clients());
        let worst = review.cases.iter().rev().max_by(|a, b| loss(a).total_cmp(&loss(b)));
        match self.max_regression.zip(worst).filter(|(percent, worst)| loss(worst) > 1.0 + percent / 100.0) {
            Some((percent, worst)) => {
                let whose = if loss(worst) > worst.confirmed() { " for other backends" } else { "" };
                console::remark(format!(
                    "regression over {percent}%: {} the baseline's time{whose} in {}",
                    times(loss(worst)),
                    worst.label
                ));
                Ok(Verdict::Failed)
            }
            None => Ok(Verdict::Passed),
        }
    }
}
