use super::Builtin;
use crate::policy::Version18;

pub const POLICY: Builtin = Builtin {
    preset: "start = 'never'",
    ..Builtin::new("off", "No prefetching: the scan reads each block when it needs it.", |_| Box::new(Version18))
};
