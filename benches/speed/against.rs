//! This build beside another, whose binary `BASELINE_BINARY` names. The two take turns, so both meet the same noise.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::Result;

const OWN_BINARY: &str = env!("CARGO_BIN_EXE_prefetchsim");

/// The README's plan and script. The script's constant stands for an edit.
const PLAN: &str = "Index Scan using parts_k on parts (actual time=0.7..6150.0 rows=50000.00 loops=1)
  Buffers: shared hit=30000 read=10000
  I/O Timings: shared read=6120.000";
const SCRIPT: &str =
    "const BASE = \"pg19\"; fn on_read(s) { if s.waited { 2 * s.distance + STEP } else { s.distance } }";
const FULL_SCRIPT: &str = include_str!("../../examples/pg19.rhai");

pub struct Comparison {
    /// This build first.
    binaries: Vec<PathBuf>,
    folder: tempfile::TempDir,
    is_brief: bool,
}

impl Comparison {
    /// A brief one only shows that the benchmark works.
    pub fn new(is_brief: bool) -> Result<Self> {
        let other = std::env::var_os("BASELINE_BINARY").map(std::path::absolute).transpose()?;
        let folder = tempfile::tempdir()?;
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text);
        write("plan.txt", PLAN)?;
        write("idea.rhai", &SCRIPT.replace("STEP", "1"))?;
        write("edited.rhai", &SCRIPT.replace("STEP", "2"))?;
        write("full.rhai", FULL_SCRIPT)?;
        write("brief.toml", "[[group]]\nname = 'g'\nquestion = 1\nworkload.rows = 500")?;
        Ok(Self { binaries: [OWN_BINARY.into()].into_iter().chain(other).collect(), folder, is_brief })
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    fn command(&self, binary: &Path, line: &str) -> Command {
        let mut command = Command::new(binary);
        command.args(line.split_whitespace()).current_dir(&self.folder).env("XDG_CACHE_HOME", self.cache());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn seconds(&self, binary: &Path, line: &str) -> Result<f64> {
        let began = Instant::now();
        self.command(binary, line).status()?.success().then_some(()).ok_or(line)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Each binary's best time for each command. A round begins with an empty cache, which its commands share.
    fn best<const N: usize>(&self, rounds: u32, lines: [&str; N]) -> Result<[Vec<f64>; N]> {
        let mut best = lines.map(|_| vec![f64::MAX; self.binaries.len()]);
        for _ in 0..if self.is_brief { 1 } else { rounds } {
            for (number, binary) in self.binaries.iter().enumerate() {
                let _ = fs::remove_dir_all(self.cache());
                for (line, best) in lines.iter().zip(&mut best) {
                    best[number] = best[number].min(self.seconds(binary, line)?);
                }
            }
        }
        Ok(best)
    }

    fn random_blocks(&self, blocks: u64) -> String {
        let table = format!("--set workload.layout=random --set workload.rows_per_page=1 --set workload.rows={blocks}");
        format!("run --policy pg19 --format csv --jobs 1 {table}")
    }

    /// `None` without valgrind.
    fn instructions(&self, binary: &Path, blocks: u64) -> Option<f64> {
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(binary);
        let report =
            String::from_utf8(valgrind.args(self.random_blocks(blocks).split(' ')).output().ok()?.stderr).ok()?;
        report.split("Collected :").nth(1)?.split_whitespace().next()?.parse().ok()
    }

    /// A sweep of a hundred settings under each of `seeds`.
    fn sweep(rows: u64, seeds: u64) -> String {
        let table = format!("--set workload.layout=random --set workload.rows={rows}");
        let settings = "--set sweep.postgres.effective_io_concurrency={from=1,to=100,step=1}";
        format!("run --policy doubling --format csv {table} {settings} --set sweep.seed={{from=1,to={seeds},step=1}}")
    }

    /// The peak of its resident memory, as Linux last reported it before the command ended.
    fn megabytes(&self, binary: &Path, line: &str) -> Result<f64> {
        let mut child = self.command(binary, line).spawn()?;
        let (status_file, mut kilobytes) = (format!("/proc/{}/status", child.id()), f64::NAN);
        while child.try_wait()?.is_none() {
            let status = fs::read_to_string(&status_file).unwrap_or_default();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
            kilobytes = peak.map_or(Ok(kilobytes), str::parse)?;
            std::thread::sleep(Duration::from_millis(2));
        }
        child.wait()?.success().then_some(kilobytes / 1024.0).ok_or(line.into())
    }

    fn print_sweeps(&self) -> Result<()> {
        let seeds = if self.is_brief { 2 } else { 100 };
        let [small_runs] = self.best(5, [&Self::sweep(2000, seeds)])?;
        print_figure(&format!("seconds for a sweep of {} points of small runs", 100 * seeds), &small_runs, 2);
        let peaks = self.binaries.iter().map(|binary| self.megabytes(binary, &Self::sweep(200, 10 * seeds)));
        print_figure(&format!("MB for a sweep of {} points", 1000 * seeds), &peaks.collect::<Result<Vec<_>>>()?, 0);
        Ok(())
    }

    pub fn print(&self) -> Result<()> {
        let blocks = if self.is_brief { 1000 } else { 100_000 };
        // The difference between two sizes leaves out the program's start.
        let per_block = |binary: &PathBuf| {
            Some((self.instructions(binary, 2 * blocks)? - self.instructions(binary, blocks)?) / blocks as f64)
        };
        match self.binaries.iter().map(per_block).collect::<Option<Vec<f64>>>() {
            Some(counts) => print_figure("instructions for a cold random block", &counts, 0),
            None => println!("instructions: valgrind is not installed"),
        }
        let [scan, diagnosis] = self.best(7, [&self.random_blocks(10 * blocks), "diagnose plan.txt"])?;
        print_figure(&format!("seconds for {} cold random blocks", 10 * blocks), &scan, 3);
        print_figure("seconds to diagnose one scan", &diagnosis, 2);

        self.print_sweeps()?;

        let (suite, hunt) = if self.is_brief { ("--suite brief.toml", "--hunt-cases 10") } else { ("", "") };
        let [suite_alone] = self.best(5, [&format!("review idea.rhai --baseline pg19 {suite} --hunt-cases 0")])?;
        print_figure("seconds for a first review's suite", &suite_alone, 2);
        let review = |policy: &str| format!("review {policy} --baseline pg19 --out review --overwrite {suite} {hunt}");
        let [first, edited] = self.best(3, [&review("idea.rhai"), &review("edited.rhai")])?;
        print_figure("seconds for the README's review", &first, 2);
        print_figure("seconds for it after an edit", &edited, 2);
        let [built_in, script] = ["pg19", "full.rhai"].map(|policy| self.best(2, [&review(policy), &review(policy)]));
        for ((built_in, script), when) in built_in?.iter().zip(script?).zip(["the first time", "again"]) {
            let ratios: Vec<f64> = script.iter().zip(built_in).map(|(script, built_in)| script / built_in).collect();
            print_figure(&format!("a review of pg19 as a script over one of the built-in, {when}"), &ratios, 2);
        }
        Ok(())
    }
}

fn print_figure(name: &str, figures: &[f64], decimals: usize) {
    let other = figures.get(1).map(|other| format!(", against {other:.decimals$} ({:.2}x)", other / figures[0]));
    println!("{name}: {:.decimals$}{}", figures[0], other.unwrap_or_default());
}
