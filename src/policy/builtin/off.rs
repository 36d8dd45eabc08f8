use super::{Builtin, doubling::Doubling};

pub const POLICY: Builtin = Builtin {
    preset: "start = 'never'",
    ..Builtin::new("off", "No prefetching: the scan reads each block when it needs it.", |_| Box::new(Doubling))
};
