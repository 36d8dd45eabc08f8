use super::Builtin;
use crate::policy::Version18;
use crate::policy::rules::{Rules, YieldRule};

pub const POLICY: Builtin = Builtin {
    preset: || Rules { yield_rule: YieldRule::V10, ..Rules::default() },
    ..Builtin::new(
        "yield",
        "Doubling that yields two batches ahead: our reconstruction of an earlier index prefetching patch.",
        |_| Box::new(Version18),
    )
};
