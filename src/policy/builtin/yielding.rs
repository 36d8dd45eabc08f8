use super::Builtin;
use crate::policy::Version18;

pub const POLICY: Builtin = Builtin {
    preset: "yield_rule = 'v10'",
    ..Builtin::new(
        "yield",
        "Doubling that yields two batches ahead: our reconstruction of an earlier index prefetching patch.",
        |_| Box::new(Version18),
    )
};
