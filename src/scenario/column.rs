//! The columns of the table that `run` prints. Their headings are also words for `plot.metric`.

use crate::base::settings::same_word;
use crate::engine::Metrics;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Time,
    Throughput,
    Speedup,
    Stalls,
    Distance,
    InFlight,
    ReadSize,
    Wasted,
}

impl Column {
    pub const ALL: [Self; 8] = [
        Self::Time,
        Self::Throughput,
        Self::Speedup,
        Self::Stalls,
        Self::Distance,
        Self::InFlight,
        Self::ReadSize,
        Self::Wasted,
    ];

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|column| same_word(column.heading(), word))
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Throughput => "queries/s",
            Self::Speedup => "speed-up",
            Self::Stalls => "stalls",
            Self::Distance => "distance",
            Self::InFlight => "in flight",
            Self::ReadSize => "read size",
            Self::Wasted => "wasted",
        }
    }

    /// A speed-up takes two runs, so one has none. A whole server does not show everything.
    pub fn of(self, m: &Metrics) -> Option<f64> {
        Some(match self {
            Self::Time => m.elapsed_ms,
            Self::Throughput => m.queries_per_second,
            Self::Speedup => return None,
            Self::Stalls => m.stalls as f64,
            Self::Distance => match &m.server {
                Some(server) => server.has_stream_means.then_some(m.mean_pinned)?,
                None => m.achieved_distance,
            },
            Self::Wasted if m.server.as_ref().is_some_and(|server| !server.has_waste) => return None,
            Self::InFlight => m.own_queue_depth,
            Self::ReadSize => m.heap_blocks_read as f64 / m.heap_reads.max(1) as f64,
            Self::Wasted => m.wasted_heap_blocks as f64 + m.wasted_leaves as f64,
        })
    }
}
