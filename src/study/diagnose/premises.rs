//! What a plan leaves open about its server. Each is taken to have its default, and the ranges cover its other values.

use crate::engine::config::IoMethod;

/// One way in which the server may differ from the one that is assumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Premise {
    Concurrency(u32),
    /// Before version 18 the default was 1. A configuration that spells it out keeps it after an upgrade.
    OldConcurrencyKept,
    Method(IoMethod),
    IndexPrefetch(bool),
}

impl Premise {
    /// What servers often have in place of the default `effective_io_concurrency`.
    pub fn concurrencies(version: u32) -> [Self; 2] {
        match version {
            ..18 => [Self::OldConcurrencyKept, Self::Concurrency(32)],
            _ => [Self::Concurrency(4), Self::Concurrency(64)],
        }
    }

    pub fn methods() -> [Self; 2] {
        [IoMethod::Sync, IoMethod::IoUring].map(Self::Method)
    }
}
