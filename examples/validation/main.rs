//! Prints `docs/validation.md`, which is `page.md` with a table in place of each name in braces.

mod commands;
#[path = "../../tests/behaviour/support/diagnoses.rs"]
mod diagnoses;
mod large_machines;
#[path = "../../tests/behaviour/support/many_cores.rs"]
mod many_cores;
mod picture;
mod published;
#[path = "../../tests/behaviour/support/queries.rs"]
mod queries;
mod server;
mod table;
mod thread;

use std::error::Error;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    // Some figures are what a command prints, so this program also stands in for `prefetchsim`.
    if std::env::args().nth(1).is_some_and(|first| ["diagnose", "review"].contains(&first.as_str())) {
        return Ok(prefetchsim::Simulator::new().main());
    }
    print_page().map(|()| ExitCode::SUCCESS)
}

/// With an argument, it also draws the changed rules into that SVG file.
fn print_page() -> Result<(), Box<dyn Error>> {
    let program = std::env::current_exe()?;
    let effects = queries::Effect::all(&queries::simulate("rules.csv", "query-vm-slow"));
    let tables = [
        ("{large-machines}", large_machines::tables()?),
        ("{held-out-times}", server::held_out_times()),
        ("{held-out-directions}", server::held_out_directions()),
        ("{batches}", server::batches()),
        ("{diagnose-ranges}", commands::diagnose_ranges(&program)),
        ("{diagnose-statements}", commands::diagnose_statements(&program)),
        ("{held-out-suites}", commands::held_out_suites(&program)?),
        ("{counters}", server::counters()),
        ("{rules}", server::rules(&effects)),
        ("{predicted-times}", server::predicted_times()),
        ("{fitted-times}", server::fitted_times()),
        ("{batch-queue}", thread::batch_queue()?.0),
        ("{hidden-wait}", thread::hidden_wait()?.0),
        ("{stream-start}", thread::stream_start()?.0),
        ("{stream-setup}", thread::stream_setup()?.0),
        ("{periodic}", thread::periodic()?.0),
        ("{periodic-vondra}", thread::periodic_siblings()?.0),
        ("{anti-join}", thread::anti_join()?.0),
    ];
    let template = include_str!("page.md").to_owned();
    print!("{}", tables.iter().fold(template, |page, (name, table)| page.replace(name, table)));
    std::env::args().nth(1).map_or(Ok(()), |path| picture::draw(&effects, &path))
}
