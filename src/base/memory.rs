//! Asks the system for memory before a large job, since running out in the middle would abort the process.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::units::size_text;

/// A job below this size is not worth asking about, and each larger one is given this much to spare.
const SMALL: u64 = 64 << 20;

/// The pages are reserved and not touched, so this is quick.
fn is_available(bytes: u64) -> bool {
    // Two trials at once would be in each other's way.
    static TRIAL: Mutex<()> = Mutex::new(());
    let _alone = TRIAL.lock().unwrap_or_else(PoisonError::into_inner);
    let mut trial = Vec::<u8>::new();
    let is_granted =
        usize::try_from(bytes.saturating_add(SMALL)).is_ok_and(|bytes| trial.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(trial);
    is_granted
}

/// `job` begins the error's sentence, as in "this run".
pub fn check(job: &str, bytes: u64) -> Result<(), String> {
    if bytes < SMALL || is_available(bytes) {
        return Ok(());
    }
    let needed = size_text(bytes.div_ceil(1 << 20).saturating_mul(1 << 20));
    Err(format!("{job} may need {needed} of memory, which is over the limit of what the system grants"))
}

/// Jobs of this size take turns, unless one on each thread would fit. A job's turn lasts while it holds the result.
pub fn wait_for_turn(bytes: u64) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let fit_together = bytes < SMALL || is_available(bytes.saturating_mul(rayon::current_num_threads() as u64));
    (!fit_together).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}
