use super::Builtin;
use crate::policy::Version18;

pub const POLICY: Builtin =
    Builtin::new("doubling", "PostgreSQL 18's stream: twice the distance for a read, one less for a hit.", |_| {
        Box::new(Version18)
    });
