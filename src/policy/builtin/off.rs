use super::Builtin;
use crate::policy::Version18;
use crate::policy::rules::{Rules, Start};

pub const POLICY: Builtin = Builtin {
    preset: || Rules { start: Start::Never, ..Rules::default() },
    ..Builtin::new("off", "No prefetching: the scan reads each block when it needs it.", |_| Box::new(Version18))
};
