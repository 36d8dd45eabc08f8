//! The scans of a plan that calibration can use: index scans that did one thing at a time.

use crate::base::error::{Error, Result, Source};
use crate::postgres::plan::{KERNEL_READ_MS, Node, Plans, Statement};

/// Reads this many times faster than another scan's were partly served by the kernel's cache.
const MIXED: f64 = 3.0;

/// Totals over all loops.
#[derive(Clone, Debug, Default)]
pub struct ExplainedScan {
    pub name: String,
    /// The node and its line.
    title: String,
    pub rows: f64,
    pub hits: f64,
    pub reads: f64,
    pub io_ms: f64,
    pub elapsed_ms: f64,
}

impl ExplainedScan {
    /// The mean time of a read, if the scan read from the device.
    pub fn device_read_nanos(&self) -> Option<f64> {
        Some(self.io_ms * 1e6 / self.reads).filter(|nanos| self.reads > 0.0 && *nanos >= KERNEL_READ_MS * 1e6)
    }

    fn of(statement: &Statement, scan: &Node) -> Result<Self> {
        let own = scan.own;
        let refuse = |cause: &str| Err(statement.error(scan, cause));
        if own.accesses() == 0.0 {
            return refuse("the scan has no `Buffers`; use EXPLAIN (ANALYZE, BUFFERS)");
        }
        if own.reads > 0.0 && own.read_ms == 0.0 {
            return refuse("the scan has reads but no `I/O Timings`; set track_io_timing = on");
        }
        if !statement.times_are_exact() {
            return refuse("the scan has no time; only a lone scan can be explained with TIMING OFF");
        }
        let (io_ms, elapsed_ms) = (own.read_ms * scan.team, (own.elapsed_ms - own.write_ms) * scan.team);
        if elapsed_ms <= io_ms {
            return refuse("the scan has no time above its I/O time");
        }
        let (name, rows) = (statement.file.clone(), scan.visited_rows());
        Ok(Self { name, title: title(statement, scan), rows, hits: own.hits, reads: own.reads, io_ms, elapsed_ms })
    }
}

fn title(statement: &Statement, scan: &Node) -> String {
    format!("{}:{}: the {}", statement.file, scan.line, scan.title())
}

pub fn parse(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<ExplainedScan>> {
    let mut statements = Vec::new();
    Plans::of(source)?.for_each_statement(warnings, |statement| {
        statements.push(statement);
        Ok(())
    })?;
    let nodes = statements.iter().flat_map(|statement| statement.nodes.iter().map(move |node| (statement, node)));
    let is_temporary = |scan: &Node| scan.own.local_hits + scan.own.local_reads > 0.0;
    let scans = nodes.filter(|(_, node)| node.walks_an_index() && node.loops > 0.0 && !is_temporary(node));
    let (prefetched, plain): (Vec<_>, Vec<_>) = scans.partition(|(_, scan)| scan.stream.is_some());
    for (statement, scan) in prefetched {
        let cause = "prefetched, so its I/O time is only its waits";
        if plain.is_empty() {
            return Err(statement.error(scan, format!("the scan {cause}; set enable_indexscan_prefetch = off")));
        }
        warnings.push(format!("{} is left out, as it {cause}", title(statement, scan)));
    }
    if plain.is_empty() {
        return Err(Error::new(format!(
            "{}: it has no Index Scan that ran; other scans combine reads, and cannot be used",
            source.name
        )));
    }
    plain.into_iter().map(|(statement, scan)| ExplainedScan::of(statement, scan)).collect()
}

/// Leaves out the scans whose reads came partly from the device and partly from the kernel's cache.
pub fn drop_mixed(scans: &mut Vec<ExplainedScan>, warnings: &mut Vec<String>) {
    // A few reads say too little to overrule another scan.
    let trusted = scans.iter().filter(|scan| scan.reads >= 30.0).filter_map(ExplainedScan::device_read_nanos);
    let slowest = trusted.fold(0.0, f64::max);
    for scan in scans.extract_if(.., |scan| scan.device_read_nanos().is_some_and(|nanos| nanos * MIXED < slowest)) {
        let [own, other] = [scan.io_ms * 1e3 / scan.reads, slowest / 1e3];
        warnings.push(format!(
            "{} is left out. Its reads took {own:.0} us and another scan's {other:.0} us, so it was partly in the kernel's cache",
            scan.title
        ));
    }
}
