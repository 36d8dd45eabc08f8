use super::Builtin;
use crate::policy::Code;

pub const POLICY: Builtin = Builtin {
    preset: "start = 'never'",
    ..Builtin::new("off", "No prefetching: the scan reads each block when it needs it.", |_| Code::default())
};
