//! The figures that add up from a node to its parent.

use serde_json::Value as Json;

use super::figure;
use super::version::OLD_TIMINGS;

/// Totals over all loops. Counts are of all processes. Times are an average process's, so they are elapsed time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub elapsed_ms: f64,
    /// In shared buffers.
    pub hits: f64,
    pub reads: f64,
    pub dirtied: f64,
    pub read_ms: f64,
    pub write_ms: f64,
    /// Of temporary tables.
    pub local_hits: f64,
    pub local_reads: f64,
    pub local_ms: f64,
    /// Read from and written to temporary files.
    pub temp_blocks: f64,
    pub temp_ms: f64,
}

impl Usage {
    /// `team` is the number of processes that run this part of the plan.
    pub(super) fn of(node: &Json, loops: f64, team: f64) -> Result<Self, String> {
        let any = |keys: &[&str]| figure(node, keys).map(Option::unwrap_or_default);
        // Before version 17, one time was given for shared and local reads.
        let (old_ms, is_local) = (any(&[OLD_TIMINGS])?, any(&["Local Read Blocks"])? > any(&["Shared Read Blocks"])?);
        Ok(Self {
            elapsed_ms: any(&["Actual Total Time"])? * loops / team,
            hits: any(&["Shared Hit Blocks"])?,
            reads: any(&["Shared Read Blocks"])?,
            dirtied: any(&["Shared Dirtied Blocks"])?,
            read_ms: (any(&["Shared I/O Read Time"])? + if is_local { 0.0 } else { old_ms }) / team,
            write_ms: (any(&["Shared I/O Write Time", "I/O Write Time"])? + any(&["Local I/O Write Time"])?) / team,
            local_hits: any(&["Local Hit Blocks"])?,
            local_reads: any(&["Local Read Blocks"])?,
            local_ms: (any(&["Local I/O Read Time"])? + if is_local { old_ms } else { 0.0 }) / team,
            temp_blocks: any(&["Temp Read Blocks"])? + any(&["Temp Written Blocks"])?,
            temp_ms: (any(&["Temp I/O Read Time"])? + any(&["Temp I/O Write Time"])?) / team,
        })
    }

    fn combined(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            elapsed_ms: combine(self.elapsed_ms, other.elapsed_ms),
            hits: combine(self.hits, other.hits),
            reads: combine(self.reads, other.reads),
            dirtied: combine(self.dirtied, other.dirtied),
            read_ms: combine(self.read_ms, other.read_ms),
            write_ms: combine(self.write_ms, other.write_ms),
            local_hits: combine(self.local_hits, other.local_hits),
            local_reads: combine(self.local_reads, other.local_reads),
            local_ms: combine(self.local_ms, other.local_ms),
            temp_blocks: combine(self.temp_blocks, other.temp_blocks),
            temp_ms: combine(self.temp_ms, other.temp_ms),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, |a, b| a + b)
    }

    /// Rounding can make a node seem quicker than its children, so no figure goes below zero.
    pub fn less(self, other: Self) -> Self {
        self.combined(other, |a, b| (a - b).max(0.0))
    }

    pub fn times(self, factor: f64) -> Self {
        self.combined(self, |figure, _| factor * figure)
    }

    /// With the I/O times of so many processes in place of one's.
    pub fn summed_over(self, processes: f64) -> Self {
        let Self { read_ms, write_ms, local_ms, temp_ms, .. } = self.times(processes);
        Self { read_ms, write_ms, local_ms, temp_ms, ..self }
    }

    pub fn at_least(self, other: Self) -> Self {
        self.combined(other, f64::max)
    }

    /// Could `part` be included in these figures?
    pub fn holds(self, part: Self) -> bool {
        self.reads >= part.reads && self.hits >= part.hits && 1.02 * self.elapsed_ms + 0.01 >= part.elapsed_ms
    }

    pub fn accesses(self) -> f64 {
        self.hits + self.reads
    }

    pub fn all_reads(self) -> f64 {
        self.reads + self.local_reads
    }

    pub fn io_ms(self) -> f64 {
        self.read_ms + self.write_ms + self.local_ms + self.temp_ms
    }
}
