//! An experiment's case as a command or a file that runs it again.

use enum_map::Enum;

use super::{Experiment, Side};
use crate::base::error::Error;
use crate::scenario::{FileName, PolicyEntry, Scenario};
use crate::study::faults::FailedCase;
use crate::study::simulation::with_command;

/// The copies of the policy's script and of the baseline's.
pub const SCRIPT_FILES: [&str; 2] = ["change.rhai", "baseline.rhai"];

/// Where a saved case finds its scripts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scripts {
    /// The user's own files, so that the case follows their edits.
    InPlace,
    /// Copies in its folder, so that it runs for anybody who is sent them.
    Beside,
}

impl Experiment {
    /// The words of a command that runs this case, from the folder that the experiment was started in.
    pub fn command(&self, case: &Scenario) -> Vec<String> {
        [self.run_command(None), case.set_arguments()].concat()
    }

    /// The servers that `measure` needs for a case. Their folders are placeholders, unless the policies name them.
    pub fn server_arguments(&self) -> Vec<String> {
        let servers = self.compared().filter(|side| !self.entries[*side].is_off());
        // One that counts its basic blocks cannot be timed.
        let folder = |side: Side| match self.entries[side].server().filter(|server| !server.counts_blocks()) {
            Some(_) => self.entries[side].used.written.as_str(),
            None if side == Side::Policy => "CHANGED/bin",
            None => "BASELINE/bin",
        };
        let mut servers: Vec<_> = servers.map(folder).collect();
        servers.extend(servers.is_empty().then_some("BASELINE/bin"));
        servers.into_iter().flat_map(|server| ["--server", server]).map(String::from).collect()
    }

    /// A scenario file that runs this case.
    pub fn scenario_text(&self, name: &str, case: &Scenario, scripts: Scripts) -> String {
        let mut saved = Scenario { name: Some(name.into()), ..case.clone() };
        if self.has_build() {
            let command = [self.run_command(Some("THIS_FILE")), case.sql_arguments()].concat();
            let command = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
            let hint =
                format!("# Only the command line can name a built PostgreSQL:\n#   {}\n", command.replace('\n', " "));
            return hint + saved.to_toml().as_str();
        }
        saved.policies.extend(self.compared().map(|side| self.saved_entry(side, scripts)));
        saved.to_toml()
    }

    /// A side's policy as a saved case lists it.
    pub fn saved_entry(&self, side: Side, scripts: Scripts) -> PolicyEntry {
        let mut entry = self.entries[side].clone();
        if scripts == Scripts::Beside && entry.script().is_some() {
            let copied = if self.compared().any(|other| other == side) { side } else { Side::Policy };
            entry.used = FileName::beside_scenario(SCRIPT_FILES[copied.into_usize()]);
        }
        entry
    }

    /// The text of each script that is compared, with the name of its copy beside the saved cases.
    pub fn scripts(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.compared()
            .filter_map(|side| Some((*side.of(&SCRIPT_FILES), self.entries[side].script()?.source.text.clone())))
    }

    fn policy_arguments(&self) -> Vec<&str> {
        self.compared().flat_map(|side| ["--policy", &self.arguments[side]]).collect()
    }

    fn run_command(&self, scenario: Option<&str>) -> Vec<String> {
        ["prefetchsim", "run"].into_iter().chain(scenario).chain(self.policy_arguments()).map(String::from).collect()
    }

    /// Adds the command that runs a case to an error in it.
    pub fn blame(&self, case: &Scenario, repeat: u64, error: Error) -> Error {
        let case = Scenario { repeats: repeat + 1, ..case.clone() };
        with_command(error, &self.command(&case)).with_fact(FailedCase { experiment: self.clone(), case })
    }
}
