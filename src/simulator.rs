//! The library's way in.

use std::process::ExitCode;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::policy::Policy;
use crate::policy::builtin::{self, CLAIRVOYANT};
use crate::scenario::library::CustomPolicy;
use crate::scenario::node::Node;
use crate::scenario::{self, Changes, Library, Scenario};
use crate::store::Run;
use crate::study::experiment::Experiment;
use crate::study::hunt;
use crate::study::review::Answer;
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
    /// The built-in policy `rules_of` presets its rule keys, such as `start` and `in_flight`. It lends no code.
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
        self.run_tree(scenario::open(scenario)?, sets)
    }

    /// Runs the text of a scenario. Its paths are relative to the current folder.
    pub fn run_toml(&self, text: &str) -> Result<Vec<Run>, Error> {
        self.run_tree(scenario::from_text("scenario", text)?, &[])
    }

    /// The design review of `prefetchsim review`, on the built-in suite. Each policy is a name or a file.
    pub fn review(&self, policy: &str, baseline: &str) -> Result<Review, Error> {
        let experiment = Experiment::new(policy, baseline, Vec::new(), self.library().into())?;
        let suite = study::suite::check(&experiment, &scenario::suite::load(None, &[])?)?;
        study::review::review(&experiment, &suite, &hunt::Effort::SHORT, &|| ()).map(Review)
    }

    /// The whole `prefetchsim` command line, on this process's arguments, with the added policies.
    pub fn main(self) -> ExitCode {
        cli::main(self.library())
    }

    fn library(&self) -> Library {
        Library::new(self.custom.clone())
    }

    fn run_tree(&self, root: Node, sets: &[&str]) -> Result<Vec<Run>> {
        let changes = Changes { sets: scenario::Assignment::parse_all("--set", sets)?, ..Changes::default() };
        Ok(study::sweep::run(&Scenario::new(root, &changes, self.library().into())?)?.runs)
    }
}

/// A finished design review.
pub struct Review(study::review::Review);

impl Review {
    /// "better", "worse", "trade-off", "same" or "untested".
    pub fn verdict(&self) -> &'static str {
        self.0.verdict().word()
    }

    /// The answers to the eight questions, in order.
    pub fn answers(&self) -> &[Answer] {
        &self.0.answers
    }

    /// Plain text at 72 columns, for a mail.
    pub fn text(&self) -> String {
        report::review::mail::text(&self.0)
    }

    /// One self-contained page.
    pub fn html(&self) -> Result<String, Error> {
        report::review::html(&self.0)
    }
}
