//! Prints `docs/validation.md`, which is `page.md` with a table in place of each name in braces.

mod picture;
mod published;
#[path = "../../tests/behaviour/support/queries.rs"]
mod queries;
mod server;
mod table;
mod thread;

/// With an argument, it also draws the changed rules into that SVG file.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let effects = queries::Effect::all(&queries::simulate("rules.csv", "query-vm-slow"));
    let tables = [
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
