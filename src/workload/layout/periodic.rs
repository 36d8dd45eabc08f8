use std::ops::Range;

use super::{Heap, Layout, LayoutType, Step, steps_by_entry};
use crate::base::limits;
use crate::base::random::Seed;
use crate::base::settings::{Conflict, Kind, Values, settings};

pub const TYPE: LayoutType = LayoutType {
    settings: Parameters::SETTINGS,
    check,
    ..LayoutType::new("periodic", "Row i has the key i × jump mod rows (Alexandre Felipe's table).", build)
};

settings! {
    struct Parameters {
        /// The multiplier. It must share no factor with `rows`. The default is fitted to the published stall count.
        jump: u64 = "10001", Kind::Count(1, limits::ROWS);
    }
}

fn check(heap: &Heap, values: &Values) -> Result<(), Conflict> {
    let jump = Parameters::from_values(values).jump;
    Conflict::unless(modular_inverse(jump, heap.rows).is_some(), "workload.jump", || {
        format!("jump ({jump}) and rows ({}) share a factor, so keys would repeat", heap.rows)
    })
}

fn build(heap: &Heap, values: &Values, _: Seed) -> Box<dyn Layout> {
    let stride = modular_inverse(Parameters::from_values(values).jump, heap.rows).unwrap_or(1);
    Box::new(Periodic { heap: *heap, stride })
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

impl Layout for Periodic {
    fn steps(&self, entries: Range<u64>, out: &mut Vec<Step>) {
        let rows = self.heap.rows;
        let first = (u128::from(entries.start) * u128::from(self.stride) + u128::from(rows - 1)) % u128::from(rows);
        let positions = std::iter::successors(Some(first as u64), |position| Some((position + self.stride) % rows));
        steps_by_entry(positions.zip(entries).map(|(position, _)| self.heap.block_at(position)), out);
    }
}
