//! The built-in statements, which only a whole server can run.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::base::error::{Result, Source};
use crate::workload::Statement;
use crate::workload::files::sql;

#[derive(Deserialize)]
pub struct BuiltinStatement {
    pub name: String,
    pub description: String,
    #[serde(default)]
    setup: String,
    #[serde(default)]
    preparation: String,
    sql: String,
}

pub static STATEMENTS: LazyLock<Vec<BuiltinStatement>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        statement: Vec<BuiltinStatement>,
    }
    let file: File = toml::from_str(super::builtin::STATEMENTS[0].text).expect("the built-in statements are valid");
    file.statement
});

impl BuiltinStatement {
    pub fn find(name: &str) -> Option<&'static Self> {
        STATEMENTS.iter().find(|statement| statement.name == name)
    }

    pub(super) fn load(&self) -> Result<Statement> {
        let source = |text: &str| Source { name: self.name.clone(), text: text.into() };
        let preparation = sql::commands(&source(&self.preparation))?;
        Ok(Statement { preparation, ..Statement::new(&source(&self.sql), source(&self.setup))? })
    }
}
