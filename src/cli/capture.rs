use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::console::{self, Format};
use super::overwrite::Overwrite;
use crate::base::error::{Result, printable};
use crate::base::limits;
use crate::postgres::capture::output::{SCENARIO_FILE, TRACE_FILE};
use crate::postgres::capture::{Database, Request, Target, capture};
use crate::report::page::Page;
use crate::scenario::{Arguments, Document, Loader};
use crate::store::files;
use crate::study::latency;

/// Write a trace and a scenario from a B-tree, or from a statement's scan, on a running PostgreSQL (16 or later)
#[derive(Args)]
#[command(
    after_help = "It only reads. It connects through psql, so PG* variables, password files and TLS work as there.\n\n\
    Examples:\n  prefetchsim capture orders_k --dbname shop --from 1000 --to 9000 --out shop\n  \
    prefetchsim capture --query 'SELECT * FROM orders ORDER BY k LIMIT 5000' --analyze"
)]
pub struct Capture {
    /// The index's name, with its schema if needed
    #[arg(required_unless_present = "query")]
    index: Option<String>,
    /// Capture a scan in this statement's plan, without running the statement
    #[arg(long, value_name = "SQL", conflicts_with_all = ["index", "from", "to"], allow_hyphen_values = true)]
    query: Option<String>,
    /// Run the statement too, read-only, to measure its loops, the latency of its reads and its time
    #[arg(long, requires = "query", conflicts_with = "index")]
    analyze: bool,
    /// The alias, table or index of the scan to capture [default: the scan that reads most]
    #[arg(long, value_name = "NAME", requires = "query", conflicts_with = "index")]
    scan: Option<String>,
    /// The folder for trace.csv and scenario.toml
    #[arg(long, short, value_name = "DIR", default_value = "capture")]
    out: PathBuf,
    /// A database name, connection string or URI
    #[arg(long, short)]
    dbname: Option<String>,
    /// The server's host or socket folder
    #[arg(long)]
    host: Option<String>,
    /// The server's port
    #[arg(long)]
    port: Option<u16>,
    /// The database user
    #[arg(long, short = 'U')]
    username: Option<String>,
    /// The lowest value of the index's first column to take
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    from: Option<String>,
    /// The highest value to take
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    to: Option<String>,
    /// The most entries to take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=limits::LISTED_ROWS))]
    limit: Option<u64>,
    /// The psql program
    #[arg(long, value_name = "PATH", default_value = "psql")]
    psql: PathBuf,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How the summary is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Capture {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        let [trace, scenario] = [TRACE_FILE, SCENARIO_FILE].map(|file| self.out.join(file));
        self.overwrite.outputs().allow_unrepeatable(&[&trace, &scenario])?;
        let range = [self.from.is_some(), self.to.is_some()];
        let port = self.port.map(|port| port.to_string());
        let flags = [("dbname", self.dbname), ("host", self.host), ("port", port), ("username", self.username)];
        let variables = [("query", self.query.clone()), ("from", self.from), ("to", self.to)];
        let database = Database {
            program: self.psql,
            connection: flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect(),
            variables: variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        };
        let progress = console::progress("index entries", None);
        let target = match &self.query {
            Some(statement) => Target::Query { statement, analyze: self.analyze, scan: self.scan.as_deref() },
            None => Target::Index(self.index.as_deref().unwrap_or_default(), range),
        };
        let captured = capture(&database, &Request { target, limit: self.limit, progress: &|| progress.inc(1) })?;
        drop(progress);
        files::write_with(&trace, |out| captured.write_trace(out))?;
        files::write(&scenario, captured.scenario(None))?;
        if let Some(read_ms) = captured.device_read_ms() {
            let written = Document::open(&scenario.to_string_lossy())?.parse(&Arguments::default(), loader)?;
            files::write(&scenario, captured.scenario(latency::fit(&written.first, read_ms, loader)?))?;
        }
        captured.lost.iter().for_each(|lost| loader.warn(format!("not captured: {lost}")));
        let page = || {
            let mut page = Page::default();
            let scan = captured.scan_title().map_or(String::new(), |title| format!(", for the {title}"));
            page.paragraph(printable(&format!(
                "Captured {} entries of {}{scan}.",
                captured.entries.len(),
                captured.name
            )));
            page.items(captured.left_out.iter().map(|what| ("Left out".into(), printable(&format!("{what}.")))));
            page.paragraph("To simulate them:");
            page.command(vec!["prefetchsim".into(), "run".into(), scenario.display().to_string()]);
            page
        };
        let entries = captured.entries.len();
        let [trace, scenario] = [&trace, &scenario].map(|path| path.display().to_string());
        let (index, lost) = (&captured.name, &captured.lost);
        let json = json!({ "index": index, "entries": entries, "trace": trace, "scenario": scenario, "lost": lost, "left_out": captured.left_out });
        self.format.print(page, || json)
    }
}
