use std::ops::Range;

use super::{Heap, Placement, Step, steps_by_entry};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::{Kind, settings};

settings! {
    /// The keys of the `periodic` layout.
    pub struct Jumps with defaults {
        /// The multiplier. It must share no factor with `rows`. The default is fitted to the published stall count.
        jump: u64 = "10001", Kind::Count(1, limits::ROWS);
    }
}

impl Jumps {
    pub(super) fn check(&self, heap: &Heap) -> Result<()> {
        Error::unless(modular_inverse(self.jump, heap.rows).is_some(), "workload.jump", || {
            format!("jump ({}) and rows ({}) share a factor, so keys would repeat", self.jump, heap.rows)
        })
    }

    pub(super) fn place(&self, heap: Heap) -> impl Placement + use<> {
        Periodic { heap, stride: modular_inverse(self.jump, heap.rows).unwrap_or(1) }
    }
}

/// By the extended Euclidean algorithm.
fn modular_inverse(value: u64, modulus: u64) -> Option<u64> {
    let (mut remainders, mut factors) = ((i128::from(modulus), i128::from(value % modulus)), (0, 1));
    while remainders.1 != 0 {
        let quotient = remainders.0 / remainders.1;
        remainders = (remainders.1, remainders.0 - quotient * remainders.1);
        factors = (factors.1, factors.0 - quotient * factors.1);
    }
    (remainders.0 == 1).then(|| factors.0.rem_euclid(i128::from(modulus)) as u64)
}

struct Periodic {
    heap: Heap,
    /// Rows between neighbouring keys.
    stride: u64,
}

impl Placement for Periodic {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        let rows = self.heap.rows;
        let first = (u128::from(entries.start) * u128::from(self.stride) + u128::from(rows - 1)) % u128::from(rows);
        let positions = std::iter::successors(Some(first as u64), |position| Some((position + self.stride) % rows));
        steps_by_entry(positions.zip(entries).map(|(position, _)| self.heap.block_at(position)), out);
    }
}
