//! Keyed random numbers. A draw is a function of the seed and of what it is drawn for, not of the draws before it, so
//! policies that act differently still meet the same table and the same latencies.

use std::convert::Infallible;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng, TryRng};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The numbers of xoshiro256++, which unlike `StdRng`'s are the same on every platform and in every release.
///
/// Nearly every draw needs one number. That takes half of the generator's state, so the rest is made only on demand.
pub struct Generator {
    seed: u64,
    is_fresh: bool,
    state: Option<Xoshiro256PlusPlus>,
}

impl Generator {
    #[inline(never)]
    fn later_number(&mut self) -> u64 {
        let after_first = || {
            let mut state = Xoshiro256PlusPlus::seed_from_u64(self.seed);
            state.next_u64();
            state
        };
        self.state.get_or_insert_with(after_first).next_u64()
    }
}

impl TryRng for Generator {
    type Error = Infallible;

    #[inline(always)]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let is_first = std::mem::take(&mut self.is_fresh);
        Ok(if is_first { Xoshiro256PlusPlus::seed_from_u64(self.seed).next_u64() } else { self.later_number() })
    }

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next_u64() >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(pub u64);

impl Seed {
    /// An independent seed for one purpose.
    pub fn named(self, purpose: &str) -> Self {
        Self(xxh3_64_with_seed(purpose.as_bytes(), self.0))
    }

    /// An independent seed for the `n`th of something.
    #[inline]
    pub fn nth(self, n: u64) -> Self {
        Self(xxh3_64_with_seed(&n.to_le_bytes(), self.0))
    }

    /// A generator for what `key` names.
    #[inline(always)]
    pub fn generator(self, key: u64) -> Generator {
        Generator { seed: self.nth(key).0, is_fresh: true, state: None }
    }

    /// The same numbers, which come sooner if more than one is needed.
    #[inline(always)]
    pub fn whole_generator(self, key: u64) -> impl Rng {
        Xoshiro256PlusPlus::seed_from_u64(self.nth(key).0)
    }

    /// The draw from [0, 1) for `key`.
    pub fn unit(self, key: u64) -> f64 {
        self.generator(key).random()
    }

    /// The draw from `0..bound` for `key`.
    pub fn below(self, key: u64, bound: u64) -> u64 {
        self.generator(key).random_range(0..bound)
    }
}

/// A random order of `0..len` that needs no table: a Feistel network on a rectangle just large enough.
#[derive(Clone, Debug)]
pub struct Permutation {
    len: u64,
    low_bits: u32,
    height: u64,
    keys: [u64; 4],
}

impl Permutation {
    pub fn new(len: u64, seed: Seed) -> Self {
        let low_bits = len.max(4).ilog2() / 2;
        Self { len, low_bits, height: len.div_ceil(1 << low_bits), keys: seed.generator(0).random() }
    }

    #[inline]
    pub fn at(&self, index: u64) -> u64 {
        // The few cells of the rectangle that lie past `len` are stepped over.
        let mut value = self.scramble(index);
        while value >= self.len {
            value = self.scramble(value);
        }
        value
    }

    #[inline]
    fn scramble(&self, value: u64) -> u64 {
        let hash = |half: u64, key: u64| {
            let product = (half ^ key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (product ^ (product >> 32)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
        };
        let mask = (1 << self.low_bits) - 1;
        let (mut high, mut low) = (value >> self.low_bits, value & mask);
        for round in [0, 2] {
            high += (hash(low, self.keys[round]) * self.height) >> 32;
            high = high.min(high.wrapping_sub(self.height));
            low ^= hash(high, self.keys[round + 1]) & mask;
        }
        high << self.low_bits | low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draw_depends_on_its_seed_and_its_key_alone() {
        let draws = [(1, 7), (1, 8), (2, 7), (1, 7)].map(|(seed, key)| Seed(seed).below(key, 1_000_000));
        // A dependency that changed these would change every stored scenario's result.
        assert_eq!(draws, [482_127, 736_180, 945_543, 482_127]);
    }

    #[test]
    fn a_permutation_visits_everything_once() {
        for len in [1, 2, 3, 5, 64, 1000, 4097] {
            let order = Permutation::new(len, Seed(len));
            let mut seen: Vec<u64> = (0..len).map(|index| order.at(index)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }
}
