//! What a typical loop of a scan does: sums over all loops, by the block switch within the loop.

use crate::base::units::Nanos;

/// Later switches of a loop are left out.
const MOST_SWITCHES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Sums {
    loops: u64,
    ahead: u64,
    waited: Nanos,
}

/// The means at one block switch, over the loops that get as far.
pub struct TypicalSwitch {
    /// Their share of all loops.
    pub share: f64,
    pub ahead: f64,
    /// The wait up to the next switch. The first switch's also has the reset and the index's descent.
    pub waited_ms: f64,
}

/// A loop is what lies between two rescans, restores or queries.
#[derive(Clone, Default)]
pub struct LoopProfile {
    pub loops: u64,
    by_switch: Vec<Sums>,
    /// The switches of the present loop.
    switches: usize,
    /// The scan's waits that have been added so far.
    waited: Nanos,
}

impl LoopProfile {
    /// `waited` is the sum of all the scan's waits.
    pub(super) fn begin_loop(&mut self, waited: Nanos) {
        self.add_wait(waited);
        self.loops += 1;
        self.switches = 0;
    }

    pub(super) fn note_switch(&mut self, ahead: u32, waited: Nanos) {
        if self.switches > 0 {
            self.add_wait(waited);
        }
        if self.switches == self.by_switch.len() && self.switches < MOST_SWITCHES {
            self.by_switch.push(Sums::default());
        }
        if let Some(sums) = self.by_switch.get_mut(self.switches) {
            sums.loops += 1;
            sums.ahead += u64::from(ahead);
        }
        self.switches += 1;
    }

    /// Charges the waits since the last call to the latest switch.
    pub(super) fn add_wait(&mut self, waited: Nanos) {
        let new = waited - std::mem::replace(&mut self.waited, waited);
        if let Some(sums) = self.switches.checked_sub(1).and_then(|latest| self.by_switch.get_mut(latest)) {
            sums.waited += new;
        }
    }

    pub fn typical(&self) -> impl Iterator<Item = TypicalSwitch> {
        self.by_switch.iter().map(|sums| TypicalSwitch {
            share: sums.loops as f64 / self.loops as f64,
            ahead: sums.ahead as f64 / sums.loops as f64,
            waited_ms: sums.waited.ms() / sums.loops as f64,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_switch_has_the_means_of_the_loops_that_reach_it() {
        let mut profile = LoopProfile::default();
        profile.begin_loop(Nanos(0));
        profile.note_switch(1, Nanos(1_000_000));
        profile.note_switch(4, Nanos(3_000_000));
        profile.begin_loop(Nanos(4_000_000));
        profile.note_switch(3, Nanos(4_000_000));
        profile.add_wait(Nanos(9_000_000));
        let means: Vec<_> = profile.typical().map(|switch| (switch.share, switch.ahead, switch.waited_ms)).collect();
        assert_eq!(means, [(1.0, 2.0, 4.0), (0.5, 4.0, 1.0)]);
    }
}
