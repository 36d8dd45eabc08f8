use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::Verdict;
use super::console::{self, Format};
use super::inputs::PolicyPair;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::units::parse_number;
use crate::base::words::times;
use crate::report;
use crate::scenario::{Library, suite};
use crate::store::files;
use crate::study::hunt::Effort;
use crate::study::review::Plan;

/// Review a policy's design: seven questions, its biggest losses and wins, and a short hunt
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim review 2d+1 --baseline doubling --out review")]
pub struct Review {
    #[command(flatten)]
    rivals: PolicyPair,
    /// Write review.html, review.txt, review.json and the hunt's worst.toml to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with 1 if any case of the suite is slower than the baseline by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_regression: Option<f64>,
    /// Use these cases in place of the built-in ones, which `prefetchsim list suite` prints
    #[arg(long, value_name = "FILE")]
    suite: Option<PathBuf>,
    /// Use these cases as well
    #[arg(long, value_name = "FILE")]
    add_suite: Vec<PathBuf>,
    /// Cases for the hunt to try; 0 leaves it out
    #[arg(long, value_name = "N", default_value_t = Effort::SHORT.cases as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=limits::RUNS))]
    hunt_cases: u64,
    /// How the review is printed; a table is plain text at 72 columns
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

/// The sign is required, since 0.05 could mean 5% or 0.05%.
fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(parse_number);
    number.filter(|percent| *percent >= 0.0).ok_or("expected a percentage with its sign, such as 5%".into())
}

impl Review {
    pub fn execute(self, library: &Arc<Library>) -> Result<Verdict> {
        let experiment = self.rivals.experiment(library)?;
        let plan = Plan::check(&experiment, suite::load(self.suite.as_ref(), &self.add_suite)?)?;
        self.out.as_deref().map(files::create_folder).transpose()?;
        let progress = console::progress("cases", Some(plan.cases() as u64 + self.hunt_cases));
        let review =
            plan.carry_out(&Effort { cases: self.hunt_cases as usize, ..Effort::SHORT }, &|| progress.inc(1))?;
        drop(progress);
        if let Some(out) = &self.out {
            files::write(&out.join("review.html"), report::review::html(&review)?)?;
            files::write(&out.join("review.txt"), report::review::text(&review))?;
            files::write(&out.join("review.json"), format!("{:#}\n", report::review::json(&review)))?;
            if let Some((worst, _)) = &review.hunt {
                files::write(&out.join("worst.toml"), report::hunt::scenario(&experiment, worst))?;
            }
            console::remark(format!("wrote {}, with review.txt and review.json", out.join("review.html").display()));
        }
        match self.format {
            Format::Table if console::width() >= 72 => console::print(&report::review::text(&review))?,
            format => format.print(|| report::review::page(&review), || report::review::json(&review))?,
        }
        let [against_baseline, ..] = review.standings();
        match self.max_regression.filter(|percent| against_baseline.worst_ratio > 1.0 + percent / 100.0) {
            Some(percent) => {
                let (ratio, case) = (times(against_baseline.worst_ratio), against_baseline.worst.label());
                console::remark(format!("regression over {percent}%: {ratio} the baseline's time in {case}"));
                Ok(Verdict::Failed)
            }
            None => Ok(Verdict::Passed),
        }
    }
}
