//! When to yield. These are reconstructions from mails and digests, not the patch's code.

use crate::base::settings::choice;
use crate::policy::View;

choice! {
    pub enum YieldRule {
        Never = "never",
        V10 = "v10",
        V11 = "v11",
    }
}

impl YieldRule {
    /// Asked when look-ahead is about to load a leaf.
    pub fn fires(self, batches: u32, view: &View) -> bool {
        match self {
            Self::Never => false,
            Self::V10 => view.batches_ahead() >= batches,
            Self::V11 => {
                let run_growing = view.sequential() && view.pending() > 0;
                view.batch() + u64::from(view.batches_ahead()) >= batches.into() && !run_growing
            }
        }
    }
}
