use super::Builtin;
use crate::policy::Policy;

pub const POLICY: Builtin =
    Builtin::new("doubling", "PostgreSQL 18's stream: twice the distance for a read, one less for a hit.", |_| {
        Box::new(Doubling)
    });

/// The trait's defaults are version 18's rules.
pub struct Doubling;

impl Policy for Doubling {}
