//! The library's way in.

use std::process::ExitCode;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::policy::Policy;
use crate::policy::builtin::{self, CLAIRVOYANT};
use crate::report::review::{Answer, Request};
use crate::scenario::{Arguments, Assignment, CustomPolicy, Document, Loader, Scenario, Sweep};
use crate::store::Run;
use crate::study::experiment::Experiment;
use crate::study::regions::Effort;
use crate::{cli, report, study};

/// The built-in policies and any of your own, ready to run.
#[derive(Clone, Default)]
pub struct Simulator {
    custom: Vec<CustomPolicy>,
}

impl Simulator {
    /// With the built-in policies only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a policy that scenarios and commands can then use by `name`. `make` is called for each query.
    ///
    /// The built-in policy `rules_of` presets its rule keys, such as `start` and `in_flight`. To build on its code as
    /// well, see [`Policy::base`].
    pub fn with_policy<P: Policy + 'static>(
        mut self,
        name: &str,
        rules_of: &str,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        if builtin::find(name).is_ok() || name == CLAIRVOYANT || self.custom.iter().any(|other| other.name == name) {
            return Err(Error::new(format!("there is already a policy called `{name}`")));
        }
        let base = builtin::find(rules_of).map_err(Error::new)?;
        self.custom.push(CustomPolicy { name: name.into(), base, make: Arc::new(move || Box::new(make())) });
        Ok(self)
    }

    /// Runs a scenario file or a built-in scenario. The runs are in order of point, repeat and policy.
    ///
    /// Each of `sets` is a `KEY=VALUE`, as for `--set`.
    pub fn run(&self, scenario: &str, sets: &[&str]) -> Result<Vec<Run>, Error> {
        run(&self.parse(Document::open(scenario)?, sets)?)
    }

    /// Runs the text of a scenario. Its paths are relative to the current folder.
    pub fn run_toml(&self, text: &str) -> Result<Vec<Run>, Error> {
        run(&self.parse(Document::from_text("scenario", text)?, &[])?)
    }

    /// Each point of a scenario file or a built-in scenario, to read, or to change and [`simulate`](Self::simulate).
    /// There is one unless it has a sweep. Each of `sets` is a `KEY=VALUE`, as for `--set`.
    pub fn open(&self, scenario: &str, sets: &[&str]) -> Result<Vec<Scenario>, Error> {
        let sweep = self.parse(Document::open(scenario)?, sets)?;
        let listed_only = |point| {
            let mut scenario = sweep.scenario(point);
            scenario.policies.truncate(sweep.listed);
            scenario
        };
        Ok((0..sweep.points()).map(listed_only).collect())
    }

    /// Runs one point under these policies, each a name, a file or a table as for `--policy`. With none, it has the
    /// policies of its file. Its values are checked as a file's are. The runs are in order of repeat and policy.
    pub fn simulate(&self, scenario: &Scenario, policies: &[&str]) -> Result<Vec<Run>, Error> {
        let (mut scenario, loader) = (scenario.clone(), Arc::new(self.loader()));
        if !policies.is_empty() || scenario.policies.is_empty() {
            let arguments =
                Arguments { policies: policies.iter().map(|name| (*name).into()).collect(), sets: Vec::new() };
            scenario.policies = arguments.listed_policies(&loader)?;
        }
        run(&Sweep::of(&scenario, &loader)?)
    }

    /// The design review of `prefetchsim review`, on the built-in suite. Each policy is a name or a file.
    pub fn review(&self, policy: &str, baseline: &str) -> Result<Review, Error> {
        let experiment = Experiment::new(policy, baseline, Vec::new(), self.loader().into())?;
        let suite = study::suite::load(&experiment, None, &[])?;
        let review = study::review::review(&experiment, &suite, Effort::of_review(&experiment), &|_| ())?;
        Ok(Review { answers: report::review::answers(&review), review })
    }

    /// The whole `prefetchsim` command line, on this process's arguments, with the added policies.
    pub fn main(self) -> ExitCode {
        cli::main(self.loader())
    }

    fn loader(&self) -> Loader {
        Loader::new(self.custom.clone())
    }

    fn parse(&self, document: Document, sets: &[&str]) -> Result<Sweep> {
        let arguments = Arguments { policies: Vec::new(), sets: Assignment::parse_all("--set", sets)? };
        document.parse(&arguments, &self.loader().into())
    }
}

fn run(sweep: &Sweep) -> Result<Vec<Run>> {
    Ok(study::sweep::run(sweep)?.runs)
}

/// A finished design review.
pub struct Review {
    review: study::review::Review,
    answers: Vec<Answer>,
}

impl Review {
    /// "better", "worse", "trade-off", "same" or "untested".
    pub fn verdict(&self) -> &'static str {
        self.review.verdict().word()
    }

    /// The answers to the eight questions, in order.
    pub fn answers(&self) -> &[Answer] {
        &self.answers
    }

    /// Plain text at 72 columns, for a mail.
    pub fn text(&self) -> String {
        report::review::mail::text(&self.review, &Request::default())
    }

    /// One self-contained page.
    pub fn html(&self) -> Result<String, Error> {
        report::review::html(&self.review, &Request::default())
    }
}
