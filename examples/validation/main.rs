//! Prints `docs/validation.md`: each published figure beside the simulator's.

mod published;
#[path = "../../tests/behaviour/support/queries.rs"]
mod queries;
mod server;
mod table;

use prefetchsim::{Error, Metrics, Simulator};
use table::Basis::{Fitted, Predicted};
use table::Table;

/// With an argument, it also draws the changed rules into that SVG file.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut table = Table::default();
    for finding in [batch_queue, hidden_wait, stream_start, periodic, periodic_siblings, anti_join] {
        finding(&mut table)?;
    }
    let effects = queries::Effect::all(&queries::simulate("rules.csv", "query-vm-slow"));
    print!("{}", include_str!("page.md").replace("QUERIES\n", &server::rows(&effects)).replace("ROWS\n", &table.0));
    std::env::args().nth(1).map_or(Ok(()), |path| server::draw(&effects, &path))
}

/// One policy's metrics at each point of a built-in scenario.
fn run(scenario: &str, policy: &str, sets: &[&str]) -> Result<Vec<Metrics>, Error> {
    let runs = Simulator::new().run(scenario, sets)?;
    Ok(runs.into_iter().filter(|run| run.policy == policy).map(|run| run.metrics).collect())
}

fn batch_queue(table: &mut Table) -> Result<(), Error> {
    table.section("1. A full batch queue resets the distance", "batch-queue");
    let with = |sets: &[&str]| run("batch-queue", "doubling with reset", sets);
    let (one, six) = (with(&[])?, with(&["cpu.per_tuple=470ns"])?);
    for (n, (batches, distance, stalls, resets, times)) in published::BATCH_QUEUE.into_iter().enumerate().rev() {
        let (m, label) = (&one[n], |what: &str| format!("{batches} batches: {what}"));
        let is_first = batches == 64;
        table.row(&label("mean distance"), &[distance], &[m.mean_distance], Predicted, "");
        let note = if is_first { "The mail has 3 more of both in every row. Nobody knows why." } else { "" };
        let counts = [m.drained_calls as f64, m.resets as f64];
        table.row(&label("stalls, resets"), &[stalls as f64, resets as f64], &counts, Predicted, note);
        let (basis, note) = if is_first { (Fitted, "`cpu.per_tuple`: 313 and 470 ns.") } else { (Predicted, "") };
        table.row(&label("ms with one and six aggregates"), &times, &[m.elapsed_ms, six[n].elapsed_ms], basis, note);
    }
    let direct = with(&["postgres.io_method=worker", "postgres.direct_io=true"])?;
    let note = "The mail does not say which method was timed. Without the kernel's read-ahead the time does move, so \
                we take it to be buffered `sync`, as in the rows above.";
    let spread = [direct[0].elapsed_ms / direct[4].elapsed_ms];
    table.row("Time at 4 batches over that at 64, if it was direct `worker`", &[1.05], &spread, Predicted, note);
    Ok(())
}

fn hidden_wait(table: &mut Table) -> Result<(), Error> {
    table.section("2. Waiting for a block that is already being read", "hidden-wait");
    let runs = run("hidden-wait", "wait", &[])?;
    let (near, random) = (&runs[0], &runs[1]);
    let note = "`cpu.per_tuple`, and the unpublished concurrency and workers.";
    table.row("`t_randomized`: ms, I/O ms", &[697.7, 352.9], &[random.elapsed_ms, random.io_time_ms], Fitted, note);
    let note = "The order and the cause are right. Each hidden wait lasts as long as its read, which takes 0.2 ms on \
                average; real reads next to a recent one are probably faster.";
    table.row("`t`: ms, I/O ms", &[1132.4, 194.6], &[near.elapsed_ms, near.io_time_ms], Predicted, note);
    let queues = [near.mean_queue_depth / random.mean_queue_depth];
    let note = "The published queues are below what Little's law allows, so only their ratio is compared.";
    table.row("Device queue, `t` over `t_randomized`", &[0.51], &queues, Predicted, note);
    Ok(())
}

fn stream_start(table: &mut Table) -> Result<(), Error> {
    table.section("3. When to create the stream: queries a second", "stream-start");
    let runs = Simulator::new().run("stream-start", &[])?;
    for (policy, rates) in published::STREAM_START {
        let ours = runs.iter().filter(|run| run.policy == policy).map(|run| run.metrics.queries_per_second);
        let (ours, rates): (Vec<f64>, _) = (ours.collect(), rates.map(f64::from));
        for (limits, part) in [("1, 2, 4", 0..3), ("8, 16, 32, 64", 3..7), ("128, 256, 512, 1024", 7..11)] {
            let (basis, note) = match (policy, part.start) {
                ("off", 0) => (Fitted, "The device's latency."),
                ("off", _) => (Fitted, ""),
                ("always", 0) => (
                    Predicted,
                    "A real stream cost about 140 us more for each query. Waking a worker that has slept long may \
                     explain it; the model's wake-ups all cost the same.",
                ),
                ("inc", 0) => (Predicted, "The same; and the patch's ramp is not known, so ours is a stand-in."),
                ("threshold" | "inc", 3) => (Predicted, "The same, at LIMIT 16."),
                _ => (Predicted, ""),
            };
            table.row(&format!("`{policy}`, LIMIT {limits}"), &rates[part.clone()], &ours[part], basis, note);
        }
    }
    let runs = run("stream-setup", "threshold", &["sweep.cpu.stream_setup=['3us', '8us', '13us']"])?;
    let off = &run("stream-setup", "threshold", &["cpu.stream_setup=0", "policy.start=never"])?[0];
    let loss = |n: usize| 100.0 * (1.0 - runs[n].queries_per_second / off.queries_per_second);
    let note = "`stream-setup` at the default set-up cost of 3 us. Knizhnik could not repeat the loss either.";
    table.row("`threshold` on cached data: loss in %", &[20.0], &[loss(0)], Predicted, note);
    table.row("The same, at a set-up cost of 8, 13 us", &[20.0, 30.0], &[loss(1), loss(2)], Fitted, "");
    Ok(())
}

fn periodic(table: &mut Table) -> Result<(), Error> {
    table.section("4. Doubling collapses, on Freund's machine", "periodic");
    let runs = Simulator::new().run("periodic", &[])?;
    let [off, doubling, plus_one] = [0, 1, 2].map(|n| &runs[n].metrics);
    let times = |m: &Metrics| [m.elapsed_ms, m.io_time_ms];
    table.row("`off`: ms, I/O ms", &[89.3, 31.3], &times(off), Fitted, "The costs of a row and of a read.");
    table.row("`doubling`: ms, I/O ms", &[120.6, 56.1], &times(doubling), Fitted, "The fast path and wake-ups.");
    table.row("`2d+1`: I/O ms", &[19.7], &[plus_one.io_time_ms], Fitted, "The backend's share of the hand-off.");
    table.row("`2d+1`: ms", &[87.9], &[plus_one.elapsed_ms], Predicted, "");
    table.row("`doubling`: stalls", &[3004.0], &[doubling.stream_waits as f64], Fitted, "The table's `jump`.");
    let samples = [doubling.lookahead_samples, doubling.histogram[0], doubling.histogram[1]].map(|n| n as f64);
    table.row("`doubling`: samples, in [1,2), in [2,4)", &[99635.0, 93627.0, 6008.0], &samples, Predicted, "");
    table.row("`2d+1`: distance", &[70.892], &[plus_one.lookahead_distance], Predicted, "The cap of 528 is a guess.");
    let counts = [plus_one.stream_waits, plus_one.histogram[0], plus_one.ungets].map(|n| n as f64);
    let note = "The mail's stream was a later, patched one.";
    table.row("`2d+1`: stalls, samples in [1,2), ungets", &[5.0, 88975.0, 3474.0], &counts, Predicted, note);
    Ok(())
}

fn periodic_siblings(table: &mut Table) -> Result<(), Error> {
    table.section("4. On Vondra's machine: ms off and on, for cached, kernel-cached and cold data", "periodic-vondra");
    let runs = Simulator::new().run("periodic-vondra", &[])?;
    let mut pairs = runs.chunks(2).map(|pair| [pair[0].metrics.elapsed_ms, pair[1].metrics.elapsed_ms]);
    for (method, layout, columns) in published::PERIODIC_SIBLINGS {
        let ours: Vec<[f64; 2]> = pairs.by_ref().take(3).collect();
        let (basis, note) = match (method, layout) {
            ("worker", "periodic") => (Fitted, "The CPU costs, to the first two pairs."),
            ("worker", "sequential") => (Fitted, "The cost of a row. The device is a guess."),
            ("worker", "random") => (
                Predicted,
                "The real cold scan took 3 us a page, which no size of read-ahead gives. A cache below the kernel must have served it.",
            ),
            _ => (Predicted, ""),
        };
        table.row(&format!("`{method}`, {layout}"), columns.as_flattened(), ours.as_flattened(), basis, note);
    }
    Ok(())
}

fn anti_join(table: &mut Table) -> Result<(), Error> {
    table.section("5. Yielding and wasted work", "anti-join-both-sides");
    let yields = "Our yield rule is a reconstruction. The real reads also gain more from being combined than ours do.";
    let offloads = "The outer side does not explain this, since `anti-join` leaves it out and has the same miss. Our \
                    io_uring passes most of these reads to kernel threads, while the published I/O time suggests that \
                    the backend copied every block itself.";
    let published = [
        ("off", [103.0, 237.0], [9.041, 1.145], (Fitted, "The costs of an outer row and of a read.")),
        ("yield", [103.0, 237.0], [8.429, 0.825], (Predicted, yields)),
        ("no yield", [166.0, 385.0], [10.225, 1.517], (Predicted, offloads)),
    ];
    let runs = Simulator::new().run("anti-join-both-sides", &[])?;
    for ((policy, counts, times, (basis, note)), run) in published.into_iter().zip(runs) {
        let inner = &run.scans[1].metrics;
        let ours = [inner.index_hits as f64, (inner.heap_blocks_read - inner.closing_blocks_read) as f64];
        table.row(&format!("`{policy}`: the inner scan's index hits, heap blocks read"), &counts, &ours, Predicted, "");
        table.row(&format!("`{policy}`: ms, I/O ms"), &times, &[run.metrics.elapsed_ms, inner.io_time_ms], basis, note);
    }
    Ok(())
}
