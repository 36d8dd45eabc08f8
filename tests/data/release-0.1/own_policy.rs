//! A policy in Rust, with the whole command line around it:
//!
//! ```sh
//! cargo run --release --example own_policy -- review grow-on-wait --baseline pg19
//! ```

use std::process::ExitCode;

use prefetchsim::{Error, Policy, Read, Simulator, View};

/// Doubles only for a read that was waited for, and decays only after a whole window of hits.
#[derive(Default)]
struct GrowOnWait {
    hits_in_a_row: u32,
}

impl Policy for GrowOnWait {
    fn on_hit(&mut self, view: &View) -> u32 {
        self.hits_in_a_row = self.hits_in_a_row.saturating_add(1);
        view.distance() - u32::from(self.hits_in_a_row > view.max_pinned())
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        self.hits_in_a_row = 0;
        if read.waited { 2 * view.distance() } else { view.distance() }
    }
}

fn main() -> Result<ExitCode, Error> {
    // It takes its start rule, throttle and attaching from `pg19`.
    Ok(Simulator::new().with_policy("grow-on-wait", "pg19", GrowOnWait::default)?.main())
}
