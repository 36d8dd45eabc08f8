use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::Verdict;
use super::console::{self, Format};
use super::inputs::{PolicyPair, SuiteFiles, percentage};
use super::overwrite::Overwrite;
use crate::base::error::{Error, Result};
use crate::base::format::times;
use crate::base::limits;
use crate::report::{self, review::mail};
use crate::scenario::Loader;
use crate::store::cache::RunCache;
use crate::store::outputs::{self, Outputs};
use crate::store::seal::Content;
use crate::study;
use crate::study::experiment::{SCRIPT_FILES, Scripts};
use crate::study::hunt::Effort;
use crate::study::review::{Case, Change, PATCH_FILE, case_files, review};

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

const PAGE_FILE: &str = "review.html";
const MAIL_FILE: &str = "review.txt";
const JSON_FILE: &str = "review.json";

/// The files that a review may write in `out`, with the copies of these scripts.
fn files<'a>(
    out: &'a Path,
    scripts: impl IntoIterator<Item = &'a str>,
    has_patch: bool,
    has_hunt: bool,
) -> impl Iterator<Item = (PathBuf, Content)> {
    let files = Content::Page
        .at([PAGE_FILE])
        .chain(Content::Mail.at([MAIL_FILE]))
        .chain(Content::Study.at([JSON_FILE]))
        .chain(Content::Patch.at(has_patch.then_some(PATCH_FILE)))
        .chain(Content::ReviewCase.at(case_files()))
        .chain(Content::ReviewCase.at(has_hunt.then_some(report::hunt::FILE)))
        .chain(Content::Script.at(scripts));
    files.map(|(name, content)| (out.join(name), content))
}

fn save(review: &study::review::Review, out: &Path, outputs: Outputs) -> Result<()> {
    let mut texts = vec![
        (PAGE_FILE.to_owned(), Content::Page, report::review::html(review)?),
        (MAIL_FILE.into(), Content::Mail, mail::text(review)),
        (JSON_FILE.into(), Content::Study, format!("{:#}", report::review::json(review))),
    ];
    texts.extend(review.saved_cases().map(|(name, case)| (name, Content::ReviewCase, case.scenario.clone())));
    texts.extend(review.experiment.scripts().map(|(name, script)| (name.into(), Content::Script, script)));
    if let Some((name, patch)) = review.patch_file().zip(review.experiment.patch()) {
        texts.push((name.into(), Content::Patch, patch));
    }
    if let Some(hunt) = &review.hunt {
        let scenario = report::hunt::scenario(&review.experiment, &hunt.worst, Scripts::Beside);
        texts.push((report::hunt::FILE.into(), Content::ReviewCase, scenario));
    }
    for (name, content, text) in &texts {
        outputs.write(&out.join(name), *content, text)?;
    }
    let is_stale = |(path, _): &(PathBuf, Content)| texts.iter().all(|(name, ..)| !path.ends_with(name));
    outputs::remove_stale(files(out, SCRIPT_FILES, true, true).filter(is_stale));
    Ok(())
}

pub(super) fn fail_as_untested() -> Verdict {
    console::remark("--max-regression is not met, since a part of the change was not run");
    Verdict::Failed
}

impl Review {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<Verdict> {
        let mut experiment = self.policies.experiment(loader)?;
        let suite = self.suite.check(&experiment)?;
        let has_patch = experiment.patch().is_some();
        if let Some(out) = &self.out {
            let scripts = experiment.scripts().map(|(name, _)| name);
            self.overwrite.outputs().allow(files(out, scripts, has_patch, self.hunt_cases > 0))?;
        }
        let warn = |error: Error| loader.warn(format!("the cache of runs is not kept: {error}; --no-cache skips it"));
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
            save(&review, out, self.overwrite.outputs())?;
            let page = out.join(PAGE_FILE);
            console::remark(format!("wrote {}, with {MAIL_FILE}, {JSON_FILE} and its cases", page.display()));
        } else if self.format == Format::Table {
            console::remark("no files were written; add --out DIR to save those that this mail names");
        }
        match self.format {
            Format::Table if console::width() >= mail::WIDTH => console::print(&mail::text(&review))?,
            Format::Table => console::print(&mail::page(&review).text(console::width()))?,
            format => format.print(|| report::review::page(&review), || report::review::json(&review))?,
        }
        if self.max_regression.is_some() && review.verdict() == Change::Untested {
            return Ok(fail_as_untested());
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
