//! The joins that `consumer.rescans` and `consumer.restore_every` stand for. The first scan is their inner side, and
//! their outer rows come from no scan and take no time.

use super::Consumer;

#[derive(Clone, Copy)]
pub struct ImpliedJoins {
    /// The outer rows of a nested loop in each query.
    pub nested_loop: Option<u64>,
    /// With a nested loop too, this join is on its inner side.
    pub merge: Option<ImpliedMerge>,
}

/// A merge join whose outer side repeats a key at regular intervals.
#[derive(Clone, Copy)]
pub struct ImpliedMerge {
    pub every: u64,
    back: u64,
}

/// The scan has returned the entries before `at`, and goes on from the entry `to`.
pub struct Restore {
    pub at: u64,
    pub to: u64,
}

impl ImpliedJoins {
    pub fn of(consumer: &Consumer) -> Self {
        let merge = consumer.restore_every.map(|every| ImpliedMerge { every, back: consumer.restore_back });
        Self { nested_loop: consumer.rescans, merge }
    }

    pub fn loops_per_query(&self) -> u64 {
        self.nested_loop.unwrap_or(1)
    }
}

impl ImpliedMerge {
    /// Those of a scan that takes `entries` in all.
    pub fn restores(self, entries: u64) -> impl Iterator<Item = Restore> {
        (self.every..entries).step_by(self.every as usize).map(move |at| Restore { at, to: at - self.back })
    }
}
