//! The built-in policies. A policy is one file here and one line in [`BUILTINS`].

mod adaptive;
mod cost_model;
mod doubling;
mod fixed;
mod no_decay;
mod off;
mod pg19;
mod proposal;
mod two_d_plus_one;
mod yielding;

pub use fixed::Fixed;
pub use pg19::Version19;

use super::{Policy, Rules};
use crate::base::error::unknown;
use crate::base::settings::{Setting, Values};

pub const BUILTINS: &[Builtin] = &[
    off::POLICY,
    fixed::POLICY,
    doubling::POLICY,
    two_d_plus_one::POLICY,
    no_decay::POLICY,
    cost_model::POLICY,
    yielding::POLICY,
    pg19::POLICY,
    proposal::POLICY,
    adaptive::POLICY,
];

/// The name of the reference that sees the future. Its code is in the engine.
pub const CLAIRVOYANT: &str = "clairvoyant";

/// The policy that stands for the stream of a version of the server.
pub fn stream_of_version(version: u32) -> &'static str {
    if version >= 19 { "pg19" } else { "doubling" }
}

pub fn find(name: &str) -> Result<&'static Builtin, String> {
    let found = BUILTINS.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        unknown("built-in policy", name, &BUILTINS.iter().map(|builtin| builtin.name).collect::<Vec<_>>())
    })
}

#[derive(Debug)]
pub struct Builtin {
    pub name: &'static str,
    pub doc: &'static str,
    /// The policy's own parameters.
    pub settings: &'static [Setting],
    /// Its rule keys, where a scenario does not give them.
    pub preset: fn() -> Rules,
    /// It is version 19's stream, or is meant to replace that.
    pub is_of_version_19: bool,
    pub make: fn(&Values) -> Box<dyn Policy>,
}

impl Builtin {
    const fn new(name: &'static str, doc: &'static str, make: fn(&Values) -> Box<dyn Policy>) -> Self {
        Self { name, doc, settings: &[], preset: Rules::default, is_of_version_19: false, make }
    }
}
