//! Keeps a run on one core. Only one of its processes runs at a time, and waking one on another core is slow.

#[cfg(target_os = "linux")]
pub use linux::Core;

#[cfg(not(target_os = "linux"))]
pub struct Core;

#[cfg(not(target_os = "linux"))]
impl Core {
    pub fn claim() -> Option<Self> {
        None
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::{Mutex, PoisonError};

    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    /// The core of each run that is going on.
    static TAKEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

    /// This thread, and the processes that it starts, stay on the core while this lives.
    pub struct Core {
        number: usize,
        allowed: CpuSet,
    }

    impl Core {
        /// Takes the core that the system has put this thread on, unless another run has it.
        pub fn claim() -> Option<Self> {
            let (allowed, mut taken) =
                (sched_getaffinity(None).ok()?, TAKEN.lock().unwrap_or_else(PoisonError::into_inner));
            let (current, cores) = (sched_getcpu(), (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)));
            let number =
                cores.min_by_key(|core| (taken.iter().filter(|other| *other == core).count(), *core != current))?;
            let mut only = CpuSet::new();
            only.set(number);
            sched_setaffinity(None, &only).ok()?;
            taken.push(number);
            Some(Self { number, allowed })
        }
    }

    impl Drop for Core {
        fn drop(&mut self) {
            let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(place) = taken.iter().position(|core| *core == self.number) {
                taken.swap_remove(place);
            }
            let _ = sched_setaffinity(None, &self.allowed);
        }
    }
}
