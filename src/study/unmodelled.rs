//! Whether two whole servers can be compared, although their writes take no time.

use crate::engine::Metrics;
use crate::engine::observe::Unmodelled;

/// A count differs if one is this many times the other, and larger by more than the end of a WAL file or a round of the
/// WAL writer can make it.
const DIFFERENT: f64 = 1.1;
const BY_CHANCE: u64 = 10;
/// The differences matter if they would take this share of the time, and this share of the gap between the two times.
const OF_TIME: f64 = 0.05;
const OF_GAP: f64 = 0.25;

pub fn of(metrics: &Metrics) -> Unmodelled {
    metrics.server.as_ref().map(|server| server.unmodelled).unwrap_or_default()
}

/// Each further block or sync is reckoned at the time of one read.
pub fn differs_much([one, other]: [&Metrics; 2], read_ms: f64) -> bool {
    let differs = |(a, b): &(u64, u64)| *a.max(b) as f64 > DIFFERENT * *a.min(b) as f64 && a.abs_diff(*b) > BY_CHANCE;
    let pairs = of(one).writes().into_iter().zip(of(other).writes());
    let further: u64 = pairs.filter(differs).map(|(a, b)| a.abs_diff(b)).sum();
    let (shorter, gap) = (one.elapsed_ms.min(other.elapsed_ms), (one.elapsed_ms - other.elapsed_ms).abs());
    further as f64 * read_ms > (OF_TIME * shorter).max(OF_GAP * gap)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::observe::ServerFigures;

    fn run(elapsed_ms: f64, syncs: u64) -> Metrics {
        let server = ServerFigures { unmodelled: Unmodelled { syncs, ..Unmodelled::default() }, ..Default::default() };
        Metrics { elapsed_ms, server: Some(server.into()), ..Metrics::default() }
    }

    #[test]
    fn writes_matter_only_where_they_could_change_the_answer() {
        let differ = |[one, other]: [Metrics; 2]| differs_much([&one, &other], 1.0);
        assert!(differ([run(100.0, 0), run(100.0, 50)]));
        assert!(differ([run(100.0, 0), run(50.0, 50)]));
        assert!(!differ([run(1000.0, 0), run(100.0, 50)]));
        assert!(!differ([run(10.0, 3), run(10.0, 5)]));
        assert!(!differ([run(100.0, 1000), run(100.0, 1050)]));
    }
}
