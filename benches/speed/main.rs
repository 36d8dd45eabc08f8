//! The figures of `docs/speed.md`. Each is the best of several runs of the whole binary.

mod against;

use std::error::Error;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Bench {
    /// `cargo test` only checks that it works, on inputs this many times smaller.
    shrink: u64,
}

impl Bench {
    /// `sets` are `KEY=VALUE`, separated by spaces.
    fn seconds(&self, rounds: u32, arguments: &str, sets: &str) -> Result<f64> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_prefetchsim"));
        command.args(["run", "--format", "csv", "--policy", "doubling"]).args(arguments.split(' '));
        command.args(sets.split_whitespace().flat_map(|set| ["--set", set])).stdout(Stdio::null());
        let mut best = f64::MAX;
        for _ in 0..if self.shrink == 1 { rounds } else { 1 } {
            let began = Instant::now();
            command.status()?.success().then_some(()).ok_or("prefetchsim failed")?;
            best = best.min(began.elapsed().as_secs_f64());
        }
        Ok(best)
    }

    fn random_blocks(&self) -> Result<()> {
        let blocks = 1_000_000 / self.shrink;
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/simpy_model.py");
        let simpy = Command::new("python3").arg(script).arg(blocks.to_string()).output().ok();
        let simpy: Option<f64> = simpy.and_then(|output| String::from_utf8(output.stdout).ok()?.trim().parse().ok());
        println!("SimPy: {}", simpy.map_or("not installed".into(), |rate| format!("{rate} blocks a second")));
        for server in ["postgres.io_method=worker", "postgres.io_method=io_uring postgres.direct_io=on"] {
            let workload = format!("workload.layout=random workload.rows={blocks} workload.rows_per_page=1");
            let seconds = self.seconds(20, "--jobs 1", &format!("{workload} device.latency=100us {server}"))?;
            let rate = blocks as f64 / seconds;
            let over_simpy = simpy.map_or(String::new(), |simpy| format!(", {:.0}x SimPy", rate / simpy));
            println!(
                "{blocks} random blocks, {server}: {:.0} ms, {:.1} million a second{over_simpy}",
                1e3 * seconds,
                rate / 1e6
            );
        }
        Ok(())
    }

    /// The same blocks in all, read by one backend and by sixteen with a table each.
    fn backends(&self) -> Result<()> {
        let blocks = 1_600_000 / self.shrink;
        let [one, sixteen] = [1, 16].map(|backends: u64| {
            let table = format!("{{layout='random',rows={},rows_per_page=1}}", blocks / backends);
            let sets =
                format!("workload={table} client.workload={table} client.count={} device.latency=100us", backends - 1);
            self.seconds(10, "--jobs 1", &sets)
        });
        println!("16 backends: {:.2}x the time for each block", sixteen? / one?);
        Ok(())
    }

    fn pgbench(&self) -> Result<()> {
        let rows = 10_000_000 / self.shrink;
        let seconds = self.seconds(30, "--jobs 1", &format!("workload.rows=5e7 consumer.limit={rows}"))?;
        println!("pgbench, {rows} rows: {:.1} ms", 1e3 * seconds);
        Ok(())
    }

    /// It runs in this process, before anything else has raised the peak.
    fn memory(&self) -> Result<()> {
        let rows = 1_000_000_000 / self.shrink;
        prefetchsim::Simulator::new().run_toml(&format!("policy = ['doubling']\nworkload.rows = {rows}"))?;
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        println!("{rows} sequential rows: {} at the peak", peak.map_or("unknown memory", str::trim));
        Ok(())
    }

    fn scaling(&self) -> Result<()> {
        for (layout, rows) in [("sequential", 100_000_000), ("random", 2_000_000), ("cyclic", 2_000_000)] {
            let sets =
                |rows: u64| format!("workload.layout={layout} workload.rows={rows} postgres.shared_buffers=16MB");
            let [small, large] = [1, 10].map(|factor| self.seconds(3, "--jobs 1", &sets(factor * rows / self.shrink)));
            println!(
                "{layout}, ten times {} rows, with eviction: {:.1}x the time",
                rows / self.shrink,
                large? / small?
            );
        }
        Ok(())
    }

    fn sweep(&self) -> Result<()> {
        let runs = (10_000 / self.shrink).max(200);
        let sets = format!(
            "workload.layout=random workload.rows=2000 sweep.postgres.effective_io_concurrency={{from=1,to=100,step=1}} \
             sweep.seed={{from=1,to={},step=1}}",
            runs / 100
        );
        let (one, two) = (self.seconds(5, "--jobs 1", &sets)?, self.seconds(5, "--jobs 2", &sets)?);
        println!("{runs} small runs: {one:.2} s on one core, {two:.2} s on two, {:.2}x", one / two);
        Ok(())
    }

    fn trace(&self) -> Result<()> {
        let (entries, mut file) = (10_000_000 / self.shrink, std::io::BufWriter::new(tempfile::NamedTempFile::new()?));
        (0..entries).try_for_each(|n| writeln!(file, "{},\"({},{})\"", n / 366, n * 7919 % 200_000, n % 61 + 1))?;
        file.flush()?;
        let sets = format!("workload.path={} consumer.limit=1", file.get_ref().path().display());
        println!("loading a trace of {entries} entries: {:.2} s", self.seconds(3, "--jobs 1", &sets)?);
        Ok(())
    }
}

fn main() -> Result<()> {
    let bench = Bench { shrink: if std::env::args().any(|argument| argument == "--bench") { 1 } else { 1000 } };
    let figures = [
        Bench::memory,
        Bench::random_blocks,
        Bench::backends,
        Bench::pgbench,
        Bench::scaling,
        Bench::sweep,
        Bench::trace,
    ];
    // `cargo bench -- against` makes only the comparison.
    if !std::env::args().any(|argument| argument == "against") {
        figures.into_iter().try_for_each(|figure| figure(&bench))?;
    }
    against::Comparison::new(bench.shrink > 1)?.print()
}
