//! What a plan leaves open about its server. Each is taken to have its default, and the ranges cover its other values.

use crate::engine::config::IoMethod;

/// Other values of `effective_io_concurrency` that servers often have. Before version 18 its default was 1, which a
/// configuration that spells it out keeps after an upgrade.
const BEFORE_18: [u32; 2] = [1, 32];
const FROM_18: [u32; 2] = [4, 64];

/// One way in which the server may differ from the one that is assumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Premise {
    Concurrency(u32),
    Method(IoMethod),
    IndexPrefetch(bool),
}

impl Premise {
    pub fn concurrencies(version: u32) -> [Self; 2] {
        if version < 18 { BEFORE_18 } else { FROM_18 }.map(Self::Concurrency)
    }

    pub fn methods() -> [Self; 2] {
        [IoMethod::Sync, IoMethod::IoUring].map(Self::Method)
    }
}
