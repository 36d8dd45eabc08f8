//! The tables that compare the simulator with the runs that were published in the thread.

use prefetchsim::{Error, Metrics, Simulator};

use crate::published::{self, BatchQueue};
use crate::table::Figure::{self, Fitted, Predicted, Unpublished};
use crate::table::Table;

/// One policy's metrics at each point of a built-in scenario.
fn run(scenario: &str, policy: &str, sets: &[&str]) -> Result<Vec<Metrics>, Error> {
    let runs = Simulator::new().run(scenario, sets)?;
    Ok(runs.into_iter().filter(|run| run.policy == policy).map(|run| run.metrics).collect())
}

fn count(real: u64, ours: u64) -> Figure {
    Predicted(real as f64, ours as f64)
}

pub fn batch_queue() -> Result<Table, Error> {
    let with = |sets: &[&str]| run("batch-queue", "doubling with reset", sets);
    let (one, six) = (with(&[])?, with(&["cpu.per_tuple=470ns"])?);
    let direct = with(&["postgres.io_method=worker", "postgres.direct_io=true"])?;
    let mut table = Table::new("Figure", &published::BATCH_QUEUE.map(|real| format!("{} batches", real.batches)));
    let beside = |runs| published::BATCH_QUEUE.iter().zip::<&[Metrics]>(runs);
    let distances = beside(&one).map(|(real, ours)| Predicted(real.mean_distance, ours.mean_distance));
    table.row("Mean distance", "blocks", distances);
    table.row("Stalls", "count", beside(&one).map(|(real, ours)| count(real.stalls, ours.drained_calls)));
    table.row("Resets", "count", beside(&one).map(|(real, ours)| count(real.resets, ours.resets)));
    let time = |real: &BatchQueue, query: usize, ours: &Metrics| match real.batches {
        64 => Fitted(real.ms[query], ours.elapsed_ms),
        _ => Predicted(real.ms[query], ours.elapsed_ms),
    };
    table.row("Time with one aggregate", "ms", beside(&one).map(|(real, ours)| time(real, 0, ours)));
    table.row("Time with six aggregates", "ms", beside(&six).map(|(real, ours)| time(real, 1, ours)));
    let if_direct = beside(&direct).map(|(real, ours)| Predicted(real.ms[0], ours.elapsed_ms));
    table.row("Time with one aggregate, simulated as direct `worker`", "ms", if_direct);
    Ok(table)
}

pub fn hidden_wait() -> Result<Table, Error> {
    let runs = run("hidden-wait", "wait", &[])?;
    let (near, random) = (&runs[0], &runs[1]);
    let mut table = Table::new("Figure", &["`t_randomized`", "`t`"]);
    table.row("Time", "ms", [Fitted(697.7, random.elapsed_ms), Predicted(1132.4, near.elapsed_ms)]);
    table.row("I/O time", "ms", [Fitted(352.9, random.io_time_ms), Predicted(194.6, near.io_time_ms)]);
    let queues = Predicted(0.51, near.mean_queue_depth / random.mean_queue_depth);
    table.row("Reads in the device's queue, relative to `t_randomized`", "ratio", [Unpublished, queues]);
    Ok(table)
}

pub fn stream_start() -> Result<Table, Error> {
    let runs = Simulator::new().run("stream-start", &[])?;
    let limits: Vec<String> = (0..=10).map(|power| format!("LIMIT {}", 1 << power)).collect();
    let mut table = Table::new("Policy", &limits);
    for (policy, rates) in published::STREAM_START {
        let ours = runs.iter().filter(|run| run.policy == policy).map(|run| run.metrics.queries_per_second);
        let figure = if policy == "off" { Fitted } else { Predicted };
        let figures = rates.into_iter().zip(ours).map(|(real, ours)| figure(real.into(), ours));
        table.row(&format!("`{policy}`"), "queries/s", figures);
    }
    Ok(table)
}

pub fn stream_setup() -> Result<Table, Error> {
    let runs = run("stream-setup", "threshold", &["sweep.cpu.stream_setup=['3us', '8us', '13us']"])?;
    let off = &run("stream-setup", "threshold", &["cpu.stream_setup=0", "policy.start=never"])?[0];
    let loss = |n: usize| 100.0 * (1.0 - runs[n].queries_per_second / off.queries_per_second);
    let mut table = Table::new("Figure", &["3 us", "8 us", "13 us"]);
    table.row("Throughput lost", "%", [Predicted(20.0, loss(0)), Fitted(20.0, loss(1)), Fitted(30.0, loss(2))]);
    Ok(table)
}

pub fn periodic() -> Result<Table, Error> {
    let runs = Simulator::new().run("periodic", &[])?;
    let [off, doubling, plus_one] = [0, 1, 2].map(|n| &runs[n].metrics);
    let mut table = Table::new("Figure", &["`off`", "`doubling`", "`2d+1`"]);
    let times =
        [Fitted(89.3, off.elapsed_ms), Fitted(120.6, doubling.elapsed_ms), Predicted(87.9, plus_one.elapsed_ms)];
    table.row("Time", "ms", times);
    let io_times = [Fitted(31.3, off.io_time_ms), Fitted(56.1, doubling.io_time_ms), Fitted(19.7, plus_one.io_time_ms)];
    table.row("I/O time", "ms", io_times);
    let mut of_streams = |what, unit, doubling, plus_one| table.row(what, unit, [Unpublished, doubling, plus_one]);
    of_streams("Stalls", "count", Fitted(3004.0, doubling.stream_waits as f64), count(5, plus_one.stream_waits));
    of_streams("Mean distance", "blocks", Unpublished, Predicted(70.892, plus_one.lookahead_distance));
    of_streams("Samples of the distance", "count", count(99635, doubling.lookahead_samples), Unpublished);
    of_streams("Those at 1", "count", count(93627, doubling.histogram[0]), count(88975, plus_one.histogram[0]));
    of_streams("Those at 2 or 3", "count", count(6008, doubling.histogram[1]), Unpublished);
    of_streams("Blocks that the stream put back", "count", Unpublished, count(3474, plus_one.ungets));
    Ok(table)
}

pub fn periodic_siblings() -> Result<Table, Error> {
    let runs = Simulator::new().run("periodic-vondra", &[])?;
    let caches = ["Cached", "In the kernel", "Cold"];
    let columns = caches.map(|cache| [format!("{cache}, `off`"), format!("{cache}, `doubling`")]);
    let mut table = Table::new("Method and layout", columns.as_flattened());
    for ((method, layout, times), ours) in published::PERIODIC_SIBLINGS.into_iter().zip(runs.chunks(6)) {
        let figure = if method == "worker" && layout != "random" { Fitted } else { Predicted };
        let figures = times.as_flattened().iter().zip(ours).map(|(real, run)| figure(*real, run.metrics.elapsed_ms));
        table.row(&format!("`{method}`, {layout}"), "ms", figures);
    }
    Ok(table)
}

pub fn anti_join() -> Result<Table, Error> {
    let runs = Simulator::new().run("anti-join-both-sides", &[])?;
    let inner = [0, 1, 2].map(|n| &runs[n].scans[1].metrics);
    let mut table = Table::new("Figure", &["`off`", "`yield`", "`no yield`"]);
    let counts = |real: [u64; 3], ours: [u64; 3]| [0, 1, 2].map(|n| count(real[n], ours[n]));
    table.row("The inner scan's index hits", "pages", counts([103, 103, 166], inner.map(|ours| ours.index_hits)));
    let heap_reads = inner.map(|ours| ours.heap_blocks_read - ours.closing_blocks_read);
    table.row("Its heap reads", "blocks", counts([237, 237, 385], heap_reads));
    let times = |real: [f64; 3], ours: [f64; 3]| {
        [Fitted(real[0], ours[0]), Predicted(real[1], ours[1]), Predicted(real[2], ours[2])]
    };
    table.row("Its I/O time", "ms", times([1.145, 0.825, 1.517], inner.map(|ours| ours.io_time_ms)));
    table.row("The join's time", "ms", times([9.041, 8.429, 10.225], [0, 1, 2].map(|n| runs[n].metrics.elapsed_ms)));
    Ok(table)
}
