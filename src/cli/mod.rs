//! The command line: flags, progress and exit codes. Each command is one file.

mod calibrate;
mod capture;
mod console;
mod diagnose;
mod fault;
mod hunt;
mod inputs;
mod list;
mod measure;
mod merge;
mod overwrite;
mod replay;
mod results;
mod review;
mod run;
mod schema;
mod threshold;
mod tune;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};

use crate::base::error::{Error, Result};
use crate::scenario::Loader;

/// Scripts recurse, within limits that this leaves room for.
const STACK_BYTES: usize = 16 << 20;

/// Simulates I/O prefetch policies for PostgreSQL index scans.
#[derive(Parser)]
#[command(name = "prefetchsim", version, max_term_width = 100)]
#[command(
    after_help = "A policy is a rule for how far a scan reads ahead. A scenario is a TOML file that describes a table, a \
    query, a server and a machine. `prefetchsim list` names the built-in ones.\n\n\
    Examples:\n  prefetchsim run orders --out out\n  prefetchsim review ~/pg-mine --baseline ~/pg-master\n  \
    prefetchsim diagnose plan.txt\n\nExit status: 0 on success, 1 when a check or review fails, 2 for bad input."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Review(review::Review),
    Diagnose(diagnose::Diagnose),
    Hunt(hunt::Hunt),
    Tune(tune::Tune),
    Threshold(threshold::Threshold),
    Merge(merge::Merge),
    Measure(measure::Measure),
    Capture(capture::Capture),
    Calibrate(calibrate::Calibrate),
    Replay(replay::Replay),
    List(list::List),
    Schema(schema::Schema),
    /// Print shell completions
    #[command(after_help = "Example:\n  prefetchsim completions bash > prefetchsim.bash")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// How a command that ran to its end came out.
#[derive(PartialEq, Eq)]
enum Verdict {
    Passed,
    Failed,
}

pub fn main(mut loader: Loader) -> ExitCode {
    let arguments = Arguments::parse();
    loader.may_run_builds = true;
    let loader = Arc::new(loader);
    let jobs = arguments.jobs.map_or_else(default_jobs, usize::from);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(STACK_BYTES);
    let outcome = match threads.build() {
        Ok(pool) => pool.install(|| dispatch(arguments.command, &loader)),
        Err(cause) => Err(Error::new(format!("cannot start the threads: {cause}; try fewer --jobs"))),
    };
    crate::postgres::hosted::clean_up();
    console::show_warnings(&loader);
    match outcome {
        Ok(verdict) => {
            console::show_messages_of_builds(&loader);
            ExitCode::from(u8::from(verdict == Verdict::Failed))
        }
        Err(error) => {
            console::remark(format!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

/// 0 is one for each core. Each thread reserves much address space for its stack and its heap, so a limit on that
/// allows only a few.
fn default_jobs() -> usize {
    const BYTES_FOR_EACH: u64 = 512 << 20;
    let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::As).current else { return 0 };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.min((limit / BYTES_FOR_EACH) as usize).max(1)
}

fn dispatch(command: Command, loader: &Arc<Loader>) -> Result<Verdict> {
    match command {
        Command::Diagnose(diagnose) => diagnose.execute(loader)?,
        Command::Run(run) => run.execute(loader)?,
        Command::Merge(merge) => merge.execute(loader)?,
        Command::Threshold(threshold) => threshold.execute(loader)?,
        Command::Measure(measure) => measure.execute(loader)?,
        Command::Capture(capture) => capture.execute(loader)?,
        Command::Calibrate(calibrate) => calibrate.execute(loader)?,
        Command::Review(review) => return review.execute(loader),
        Command::Hunt(hunt) => hunt.execute(loader)?,
        Command::Tune(tune) => return tune.execute(loader),
        Command::Replay(replay) => return replay.execute(loader),
        Command::List(list) => list.execute(loader)?,
        Command::Schema(schema) => schema.execute()?,
        Command::Completions { shell } => {
            // The generator panics if its writer fails, so it gets one that cannot.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "prefetchsim", &mut script);
            console::print_with(|out| out.write_all(&script))?;
        }
    }
    Ok(Verdict::Passed)
}
