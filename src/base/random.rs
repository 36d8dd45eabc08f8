//! Repeatable chance. A draw is a function of the seed and of what it is drawn for, not of the draws before it, so
//! policies that act differently still meet the same table and the same latencies.

use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(pub u64);

impl Seed {
    /// An independent seed for one purpose.
    pub fn named(self, purpose: &str) -> Self {
        Self(xxh3_64_with_seed(purpose.as_bytes(), self.0))
    }

    /// An independent seed for the `n`th of something.
    pub fn nth(self, n: u64) -> Self {
        Self(self.bits(n))
    }

    /// The `n`th output of SplitMix64 (Steele, Lea and Flood, 2014), which can be computed without the others.
    #[inline]
    pub fn bits(self, n: u64) -> u64 {
        let mut z = self.0.wrapping_add(n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// The `n`th draw from [0, 1).
    #[inline]
    pub fn unit(self, n: u64) -> f64 {
        (self.bits(n) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The `n`th draw from `0..bound`.
    #[inline]
    pub fn below(self, n: u64, bound: u64) -> u64 {
        ((u128::from(self.bits(n)) * u128::from(bound)) >> 64) as u64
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
        Self { len, low_bits, height: len.div_ceil(1 << low_bits), keys: [0, 1, 2, 3].map(|n| seed.bits(n)) }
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
    fn draws_are_those_of_splitmix64() {
        assert_eq!([Seed(0).bits(0), Seed(0).bits(1)], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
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
