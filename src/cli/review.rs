use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::Verdict;
use super::console::{self, Format};
use super::fault;
use super::inputs::{PolicyPair, SuiteFiles, percentage};
use super::overwrite::Overwrite;
use crate::base::error::{Error, Result};
use crate::base::format::times;
use crate::base::limits;
use crate::native::NeedsWholeServer;
use crate::report::review::{OFF_FILE, Request, mail};
use crate::report::{self, regions};
use crate::scenario::Loader;
use crate::store::cache::RunCache;
use crate::store::outputs::{self, Outputs};
use crate::store::seal::Content;
use crate::study;
use crate::study::experiment::{Experiment, SCRIPT_FILES, Scripts};
use crate::study::faults::FoundBySearch;
use crate::study::regions::{Effort, Reach, Sign};
use crate::study::review::{Change, PATCH_FILE, review};

/// Judge a policy against a baseline: a verdict, where it helps and hurts, and why
#[derive(Args)]
#[command(after_help = "Examples:\n  prefetchsim review 2d+1 --baseline doubling --out review\n  \
    prefetchsim review ~/mine/bin --baseline ~/master/bin\n  \
    prefetchsim review ~/mine/bin --baseline ~/master/bin --setup tables.sql --statement vacuum.sql")]
pub struct Review {
    #[command(flatten)]
    policies: PolicyPair,
    /// Write review.html, review.txt, review.json and the cases that they show to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// Exit with 1 if a case of the suite, or a region that is not contrived, is slower than the baseline by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_regression: Option<f64>,
    #[command(flatten)]
    suite: SuiteFiles,
    /// About how many cases beyond the suite to search for regions; 0 skips the search [default: 10000, or 40 for whole servers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=limits::RUNS))]
    hunt_cases: Option<u64>,
    /// The seed of the search
    #[arg(long, value_name = "N", default_value_t = Effort::SEED)]
    seed: u64,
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
        .chain(Content::ReviewCase.at(regions::possible_files().chain([OFF_FILE.into()])))
        .chain(Content::ReviewCase.at(has_hunt.then_some(regions::WORST_FILE)))
        .chain(Content::Script.at(scripts));
    files.map(|(name, content)| (out.join(name), content)).chain(fault::files(out))
}

fn save(review: &study::review::Review, request: &Request, out: &Path, outputs: Outputs) -> Result<()> {
    let mut texts = vec![
        (PAGE_FILE.to_owned(), Content::Page, report::review::html(review, request)?),
        (MAIL_FILE.into(), Content::Mail, mail::text(review, request)),
        (JSON_FILE.into(), Content::Study, format!("{:#}", report::review::json(review))),
    ];
    let mut cases = regions::saved_cases(&review.experiment, &review.regions, Scripts::Beside);
    if let Some(worst) = &review.against_off {
        cases.push((
            OFF_FILE.into(),
            review.experiment.scenario_text(&regions::label(worst), worst.case(), Scripts::Beside),
        ));
    }
    texts.extend(cases.into_iter().map(|(name, text)| (name, Content::ReviewCase, text)));
    texts.extend(review.experiment.scripts().map(|(name, script)| (name.into(), Content::Script, script)));
    if let Some((name, patch)) = review.patch_file().zip(review.experiment.patch()) {
        texts.push((name.into(), Content::Patch, patch));
    }
    for (name, content, text) in &texts {
        outputs.write(&out.join(name), *content, text)?;
    }
    let is_stale = |(path, _): &(PathBuf, Content)| texts.iter().all(|(name, ..)| !path.ends_with(name));
    outputs::remove_stale(files(out, SCRIPT_FILES, true, true).filter(is_stale));
    Ok(())
}

pub(super) fn fail_as_untested() -> Verdict {
    console::remark("--max-regression is not met, since a part of the change was not run or not timed");
    Verdict::Failed
}

impl Review {
    fn review(&self, mut experiment: Experiment, loader: &Loader) -> Result<study::review::Review> {
        let usual = Effort::of_review(&experiment);
        let effort = Effort { cases: self.hunt_cases.unwrap_or(usual.cases), seed: self.seed, ..usual };
        let suite = self.suite.check(&experiment)?;
        let has_patch = experiment.patch().is_some();
        if let Some(out) = &self.out {
            let scripts = experiment.scripts().map(|(name, _)| name);
            self.overwrite.outputs().allow(files(out, scripts, has_patch, effort.cases > 0))?;
        }
        let warn = |error: Error| loader.warn(format!("the cache of runs is not kept: {error}; --no-cache skips it"));
        if !self.no_cache {
            experiment.cache = RunCache::of_user().map_err(warn).ok().map(Arc::new);
        }
        let review = console::searching(loader, || {
            let progress = console::progress(
                "cases",
                Some(suite.len() as u64 + Reach::fault_cases(&experiment, effort.cases) + effort.cases),
            );
            review(&experiment, &suite, effort, &|cases| progress.inc(cases))
        });
        // What has been run is worth keeping even if the policy has failed.
        experiment.cache.iter().for_each(|cache| cache.save().unwrap_or_else(warn));
        review
    }

    /// Two builds are reviewed again on their whole servers, if their streams alone cannot run the change or show it.
    fn review_as_needed(&self, loader: &Arc<Loader>) -> Result<study::review::Review> {
        let experiment = self.policies.experiment(loader)?;
        if !experiment.compares_builds() {
            return self.review(experiment, loader);
        }
        // A stream that changes the order only in the odd cases of the search for faults does not mean to.
        let reorders =
            |error: &Error| error.fact::<NeedsWholeServer>().is_some() && error.fact::<FoundBySearch>().is_none();
        match self.review(experiment, loader) {
            Ok(mut review) if review.is_unshown() && !review.changed_lines.lacks_only_merged_lines() => {
                match self.policies.on_servers(loader) {
                    Ok(of_servers) => self.review(of_servers, loader),
                    Err(remedy) => {
                        review.experiment.without_servers = Some(remedy);
                        Ok(review)
                    }
                }
            }
            Err(error) if reorders(&error) => match self.policies.on_servers(loader) {
                Ok(mut of_servers) => {
                    of_servers.has_reordering_stream = true;
                    self.review(of_servers, loader)
                }
                Err(_) => Err(error),
            },
            reviewed => reviewed,
        }
    }

    pub fn execute(self, loader: &Arc<Loader>) -> Result<Verdict> {
        let review = self
            .review_as_needed(loader)
            .map_err(|error| fault::explain(error, self.out.as_deref(), self.overwrite.outputs()))?;
        let request = Request { folder: self.out.clone(), suites: self.suite.flags() };
        if let Some(out) = &self.out {
            save(&review, &request, out, self.overwrite.outputs())?;
            let page = out.join(PAGE_FILE);
            console::remark(format!("wrote {}, with {MAIL_FILE}, {JSON_FILE} and its cases", page.display()));
        } else if self.format == Format::Table {
            console::remark("no files were written; add --out DIR to save the cases and a page with every region");
        }
        match self.format {
            Format::Table if console::width() >= mail::WIDTH => console::print(&mail::text(&review, &request))?,
            Format::Table => console::print(&mail::page(&review, &request).text(console::width()))?,
            format => format.print(|| report::review::page(&review, &request), || report::review::json(&review))?,
        }
        Ok(self.max_regression.map_or(Verdict::Passed, |percent| check_regression(&review, percent)))
    }
}

fn check_regression(review: &study::review::Review, percent: f64) -> Verdict {
    if review.verdict() == Change::Untested {
        return fail_as_untested();
    }
    let of_suite = review.cases.iter().flat_map(|case| {
        let of_clients = (case.confirmed_for_clients(), format!("for other backends in {}", case.label));
        [(case.confirmed(), format!("in {}", case.label)), of_clients]
    });
    let of_region = review.regions.largest(Sign::Loss).map(|loss| (loss.ratio, format!("in {}", regions::label(loss))));
    match of_suite.chain(of_region).rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((ratio, place)) if ratio > 1.0 + percent / 100.0 => {
            console::remark(format!("regression over {percent}%: {} the baseline's time {place}", times(ratio)));
            Verdict::Failed
        }
        _ => Verdict::Passed,
    }
}
