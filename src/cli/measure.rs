use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::console::{self, Format};
use super::inputs::Inputs;
use crate::base::error::{Error, Result};
use crate::base::units::{Nanos, parse_duration};
use crate::engine::config::ScanKind;
use crate::native::Install;
use crate::postgres::throwaway::Scratch;
use crate::report;
use crate::scenario::{Arguments, Document, Loader, OFF, PolicyEntry, Sweep};
use crate::study::measure::{Measurement, RealCase, own_policy};

/// Run a scenario on a real, throwaway server, and print what it did beside the prediction
#[derive(Args)]
#[command(after_help = "Examples:\n  prefetchsim measure orders --server ~/pg-patched/bin --latency 1ms\n  \
    prefetchsim measure loss-1.toml --policy ~/pg-mine --policy ~/pg-master --server ~/mine/bin --server ~/master/bin\n  \
    prefetchsim measure orders --sql")]
pub struct Measure {
    #[command(flatten)]
    inputs: Inputs,
    /// The folder of a PostgreSQL's programs, of version 18 or later. The policies other than `off` run on the servers
    /// in order
    #[arg(long = "server", value_name = "BINDIR", num_args = 1.., required_unless_present = "sql")]
    servers: Vec<PathBuf>,
    /// A folder on the disk to be measured. The clusters are made in a new folder within it, which is removed at the end
    /// [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Make every read last this long, such as 1ms, and predict for such a disk
    #[arg(long, value_name = "TIME", value_parser = latency)]
    latency: Option<Nanos>,
    /// How often each policy is timed
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rounds: u32,
    /// Only print the SQL that builds the tables, sets the caches and runs the queries
    #[arg(long, conflicts_with_all = ["latency", "data"])]
    sql: bool,
    /// How the comparison is printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

fn latency(text: &str) -> Result<Nanos, String> {
    let latency = parse_duration(text)?;
    let is_usable = (Nanos(10_000)..=Nanos(1_000_000_000)).contains(&latency);
    is_usable.then_some(latency).ok_or("expected a time from 10us to 1s".into())
}

impl Measure {
    pub fn execute(mut self, loader: &Arc<Loader>) -> Result<()> {
        // --server takes several folders, and so also a scenario that follows them.
        if self.inputs.scenario.is_none() && self.servers.len() > 1 {
            self.inputs.scenario = self.servers.pop_if(|last| !last.is_dir()).map(|name| name.display().to_string());
        }
        let (document, arguments) = self.inputs.open()?;
        let servers = self.servers.iter().map(|folder| Install::open(folder)).collect::<Result<Vec<_>>>()?;
        if self.sql {
            return print_sql(&document.parse(&arguments, loader)?, servers.first());
        }
        let sweep = with_policies_for(&servers, document, arguments, loader)?;
        let measurement = Measurement { sweep: &sweep, servers: &servers, latency: self.latency, rounds: self.rounds };
        let checking = console::progress("points checked", Some(sweep.points() as u64));
        let (bytes, rounds) = measurement.check(&|| checking.inc(1))?;
        drop(checking);
        console::show_warnings(loader);

        let scratch = Scratch::new(&self.data.unwrap_or_else(std::env::temp_dir))?;
        // The slow disk's reads come from the kernel's cache in any case.
        if self.latency.is_none() {
            scratch.check_is_on_disk()?;
        }
        scratch.check_room(bytes)?;
        console::remark(format!("building the tables in {}", scratch.path().display()));
        let progress = console::progress("rounds", Some(rounds));
        progress.enable_steady_tick(Duration::from_secs(1));
        let runs = measurement.run(&scratch, &|| progress.inc(1));
        drop((progress, scratch));
        let (runs, machine) = (runs?, &sweep.first.machine.written);
        self.format.print(
            || report::measure::page(&measurement, &runs, machine),
            || report::measure::json(&measurement, &runs),
        )
    }
}

fn print_sql(sweep: &Sweep, server: Option<&Install>) -> Result<()> {
    if sweep.points() > 1 {
        return Err(Error::new("--sql shows one point; fix each swept key with --set"));
    }
    let case = RealCase::new(sweep.point(0)?, None)?;
    let is_off = sweep.listed_policies().iter().all(PolicyEntry::is_off);
    case.point.policies[..sweep.listed].iter().try_for_each(|policy| case.check_is_faithful(policy, None))?;
    console::print(&case.sql(server, is_off)?)
}

/// Unless the policies are named, and each has a server, they are `off` and those that describe the servers.
fn with_policies_for(
    servers: &[Install],
    document: Document,
    mut arguments: Arguments,
    loader: &Arc<Loader>,
) -> Result<Sweep> {
    let (has_list, sweep) = (document.has("policy"), document.clone().parse(&arguments, loader)?);
    let prefetching = sweep.listed_policies().iter().filter(|entry| !entry.is_off()).count();
    if !arguments.policies.is_empty() || has_list && prefetching <= servers.len() {
        return Ok(sweep);
    }
    let setup = sweep.point(0)?.setup;
    let others = setup.joins.iter().map(|join| &join.scan).chain(setup.clients.iter().map(|client| &client.scan));
    let has_index_scan = others.chain([&setup.scan]).any(|scan| scan.kind == ScanKind::Index);
    let prefetches = |server: &Install| server.has_index_prefetching || !has_index_scan;
    arguments.policies = vec![OFF.into()];
    if servers.iter().all(prefetches) {
        arguments.policies.extend(servers.iter().map(|server| own_policy(server).into()));
        arguments.policies.dedup();
        if arguments.policies.len() <= servers.len() {
            loader.warn(format!(
                "several servers are predicted by {}; if you have changed one, name each one's build or script with --policy",
                own_policy(&servers[0])
            ));
        }
    } else if servers.iter().any(prefetches) {
        loader.warn("not every server has the patch, so all are run without index prefetching".into());
    }
    if has_list {
        let chosen = arguments.policies.join(" and ");
        loader.warn(format!("the scenario has more policies than there are servers, so it is run with {chosen}"));
    }
    document.parse(&arguments, loader)
}
