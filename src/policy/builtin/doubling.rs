use super::Builtin;
use crate::policy::Code;

pub const POLICY: Builtin =
    Builtin::new("doubling", "PostgreSQL 18's stream: twice the distance for a read, one less for a hit.", |_| {
        Code::default()
    });
