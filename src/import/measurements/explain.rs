//! The scans of a plan that calibration can use: index scans that did one thing at a time.

use crate::base::error::{Error, Result, Source};
use crate::import::plan::{self, KERNEL_READ_MS, Scan};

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

    fn of(scan: &Scan) -> Result<Self> {
        let [hits, reads] = scan
            .buffers
            .filter(|counts| *counts != [0.0; 2])
            .ok_or_else(|| scan.error("the scan has no `Buffers`; use EXPLAIN (ANALYZE, BUFFERS)"))?;
        let io_ms = scan.read_ms.or((reads == 0.0).then_some(0.0));
        let io_ms =
            io_ms.ok_or_else(|| scan.error("the scan has reads but no `I/O Timings`; set track_io_timing = on"))?;
        let elapsed_ms = scan
            .busy_ms
            .ok_or_else(|| scan.error("the scan has no time; only a lone scan can be explained with TIMING OFF"))?;
        if elapsed_ms <= io_ms {
            return Err(scan.error("the scan has no time above its I/O time"));
        }
        let title = format!("{}:{}: the {}", scan.file, scan.line, scan.title());
        Ok(Self { name: scan.file.clone(), title, rows: scan.rows, hits, reads, io_ms, elapsed_ms })
    }
}

pub fn parse(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<ExplainedScan>> {
    let scans = plan::scans(source, warnings)?.into_iter().filter(|scan| scan.node.walks_an_index());
    let (prefetched, plain): (Vec<Scan>, Vec<Scan>) = scans.partition(|scan| scan.stream_reads.is_some());
    for scan in &prefetched {
        let cause = "prefetched, so its I/O time is only its waits";
        if plain.is_empty() {
            return Err(scan.error(format!("the scan {cause}; set enable_indexscan_prefetch = off")));
        }
        warnings.push(format!("{}:{}: the {} is left out, as it {cause}", scan.file, scan.line, scan.title()));
    }
    if plain.is_empty() {
        return Err(Error::new(format!(
            "{}: it has no Index Scan that ran; other scans combine reads, and cannot be used",
            source.name
        )));
    }
    plain.iter().map(ExplainedScan::of).collect()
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
