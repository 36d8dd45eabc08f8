use clap::{Args, ValueEnum};

use super::console;
use crate::base::error::Result;
use crate::scenario::schema;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
}

/// Print the JSON schema of scenarios, for editors, or the reference of their keys
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim schema > scenario.schema.json")]
pub struct Schema {
    /// The schema, or the reference page
    #[arg(long, short, value_enum, default_value = "json", ignore_case = true)]
    format: Format,
}

impl Schema {
    pub fn execute(self) -> Result<()> {
        match self.format {
            Format::Json => console::print_json(&schema::json_schema()),
            Format::Markdown => console::print(&schema::reference()),
        }
    }
}
