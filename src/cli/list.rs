use clap::Args;

use super::console::{self, Format};
use crate::base::error::{Error, Result, unknown};
use crate::report::listing;
use crate::scenario::Loader;
use crate::scenario::builtin::{Embedded, MACHINES, SCENARIOS, STATEMENTS, SUITES};

/// List the built-in policies, layouts, machines, scenarios and statements, or print one of the files
#[derive(Args)]
#[command(after_help = "Examples:\n  prefetchsim list\n  prefetchsim list ebs-gp3 > my-disk.toml")]
pub struct List {
    /// A machine, a scenario, `statements`, or a review's cases (`suite`, `stream-suite`, `server-suite` or `statement-suite`), to print its TOML
    name: Option<String>,
    /// How the list is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl List {
    pub fn execute(self, loader: &Loader) -> Result<()> {
        let Some(name) = self.name else {
            return self.format.print(|| listing::page(loader), || listing::json(loader));
        };
        let kinds = [MACHINES, SCENARIOS, SUITES, STATEMENTS];
        let file = kinds.into_iter().find_map(|files| Embedded::find(files, &name));
        let file =
            file.ok_or_else(|| Error::new(unknown("built-in file", &name, &kinds.map(Embedded::names).concat())))?;
        match self.format {
            Format::Json => console::print_json(&serde_json::json!({ "name": file.name, "text": file.text })),
            _ => console::print(file.text),
        }
    }
}
