//! Work on all threads, with the same outcome on any number of them.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::base::error::Result;

/// Like collecting into a `Result`, but always with the first error, whichever thread finds one first.
pub fn try_each<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let first_failure = AtomicUsize::new(usize::MAX);
    let attempt = |number: usize| {
        if number > first_failure.load(Ordering::Relaxed) {
            return None;
        }
        Some(work(number).inspect_err(|_| _ = first_failure.fetch_min(number, Ordering::Relaxed)))
    };
    let outcomes: Vec<_> = (0..count).into_par_iter().with_max_len(count.div_ceil(512).max(1)).map(attempt).collect();
    outcomes.into_iter().flatten().collect()
}
