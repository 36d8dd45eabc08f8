//! One part of a sweep that is spread over several machines.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::limits;

/// Number `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    /// A unit is one repeat at one point, so all the policies of a comparison stay together.
    pub fn owns(self, unit: u64) -> bool {
        unit % self.count + 1 == self.index
    }

    pub(super) fn is_valid(self) -> bool {
        (1..=self.count).contains(&self.index) && self.count <= limits::RUNS
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(index, count)| Self { index, count }).filter(|shard| shard.is_valid());
        shard.ok_or_else(|| format!("expected I/N, with I from 1 to N and N at most {}", limits::RUNS))
    }
}

impl Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
