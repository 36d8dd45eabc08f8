//! What is in shared buffers and in the kernel's cache when a run begins.

use std::sync::Arc;

use enum_map::{EnumMap, enum_map};

use super::hit_pattern::{HitPattern, PatternTable, Phase};
use super::layout::Layout;
use super::{Index, IndexSpec};
use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result};
use crate::base::random::{Permutation, Seed};
use crate::base::settings::{FRACTION, FromValue, Kind, ToValue, Value, choice, settings};
use crate::base::units::{Block, Relation};

const STATES: Kind = Kind::Choice(&["cold", "os", "cached", "trace"]);

/// What is cached of a heap or an index when a run begins.
#[derive(Clone, Debug, PartialEq)]
pub enum CacheState {
    /// Nothing.
    Cold,
    /// All of it is in the kernel's cache, and nothing in shared buffers.
    Kernel,
    /// All of it is in shared buffers.
    Cached,
    /// This share of its pages is in shared buffers.
    Fraction(f64),
    /// As the trace says.
    Traced,
    /// The pages that give this pattern of hits along the scan.
    Pattern(HitPattern),
}

impl FromValue for CacheState {
    const KIND: Kind = Kind::Either(&[STATES, FRACTION, PatternTable::KIND, Vec::<Phase>::KIND]);

    fn from_value(value: &Value) -> Self {
        match value {
            Value::Number(fraction) => Self::Fraction(*fraction),
            Value::Text(word) => match word.as_ref() {
                "cold" => Self::Cold,
                "os" => Self::Kernel,
                "cached" => Self::Cached,
                _ => Self::Traced,
            },
            pattern => Self::Pattern(HitPattern::from_value(pattern)),
        }
    }
}

impl ToValue for CacheState {
    fn to_value(&self) -> Option<Value> {
        match self {
            Self::Cold => Some("cold".into()),
            Self::Kernel => Some("os".into()),
            Self::Cached => Some("cached".into()),
            Self::Traced => Some("trace".into()),
            Self::Fraction(fraction) => fraction.to_value(),
            Self::Pattern(pattern) => pattern.to_value(),
        }
    }
}

/// Where the heap pages that are not in shared buffers are read from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misses {
    /// All from the device.
    Device,
    /// All from the kernel's cache.
    Kernel,
    /// This share of them from the kernel's cache.
    KernelShare(f64),
}

impl Misses {
    fn kernel_share(self) -> f64 {
        match self {
            Self::Device => 0.0,
            Self::Kernel => 1.0,
            Self::KernelShare(share) => share,
        }
    }
}

impl FromValue for Misses {
    const KIND: Kind = Kind::Either(&[Kind::Choice(&["device", "os"]), FRACTION]);

    fn from_value(value: &Value) -> Self {
        match value {
            Value::Number(share) => Self::KernelShare(*share),
            word if word.text() == "os" => Self::Kernel,
            _ => Self::Device,
        }
    }
}

impl ToValue for Misses {
    fn to_value(&self) -> Option<Value> {
        match self {
            Self::Device => Some("device".into()),
            Self::Kernel => Some("os".into()),
            Self::KernelShare(share) => share.to_value(),
        }
    }
}

choice! {
    pub enum KernelCopies {
        Cold = "cold",
        Warm = "warm",
    }
}

settings! {
    /// `[cache]`: what is cached when a run begins.
    pub struct CacheSettings with defaults {
        /// The heap pages in shared buffers at the start. "os" is the kernel's cache only, and "trace" is as captured.
        /// A table is a hit pattern, and a list is phases.
        heap: CacheState = "cold";
        /// The same for index pages.
        index: CacheState = "cold", Kind::Either(&[STATES, FRACTION]);
        /// Where the heap pages that are not in shared buffers are read from. A number is the share of them that
        /// the kernel's cache has, chosen at random.
        misses: Misses = "device";
        /// Whether the kernel's cache also holds the pages that begin in shared buffers. Dropping it leaves it "cold".
        kernel: KernelCopies = "cold";
    }
}

impl CacheSettings {
    pub(crate) fn check(&self, index: &IndexSpec) -> Result<()> {
        let is_partial = 0.0 < self.misses.kernel_share() && self.misses.kernel_share() < 1.0;
        Error::unless(!is_partial || !matches!(self.heap, CacheState::Kernel), "cache.misses", || {
            "`heap = \"os\"` puts the whole heap in the kernel's cache; for a share of it, write `heap = \"cold\"`"
                .into()
        })?;
        let decided = index.layout().is_some_and(Layout::decides_cache);
        let names_source = matches!(self.heap, CacheState::Cold | CacheState::Kernel);
        Error::unless(!decided || names_source, "cache.heap", || {
            "this layout decides which pages are cached; cache.heap can only be \"cold\" or \"os\"".into()
        })?;
        let trace = index.trace();
        for (state, recorded, key, column) in [
            (&self.heap, trace.is_some_and(|trace| trace.cached_heap.is_some()), "cache.heap", "cached"),
            (&self.index, trace.is_some_and(|trace| trace.cached_leaves.is_some()), "cache.index", "leaf_cached"),
        ] {
            Error::unless(recorded || !matches!(state, CacheState::Traced), key, || {
                format!("\"trace\" needs a trace with a `{column}` column, as `prefetchsim capture` writes")
            })?;
        }
        Ok(())
    }

    pub(crate) fn relies_on_kernel(&self) -> bool {
        self.misses.kernel_share() > 0.0 || [&self.heap, &self.index].iter().any(|s| matches!(s, CacheState::Kernel))
    }

    pub(crate) fn build(&self, index: &Index, seed: Seed) -> Cache {
        let heap = match index.cached_by_layout() {
            Some(pages) => Residency::listed(pages),
            None => residency(&self.heap, Relation::Heap, index, seed.named("cached heap")),
        };
        // The visibility map is small and much used, so it is cached unless the whole index is not.
        let map = match self.index {
            CacheState::Cold | CacheState::Kernel | CacheState::Fraction(0.0) => Residency::Nothing,
            _ => Residency::Whole { pages: index.relation_blocks()[Relation::Map] },
        };
        let heap_share = if matches!(self.heap, CacheState::Kernel) { 1.0 } else { self.misses.kernel_share() };
        Cache {
            buffers: enum_map! {
                Relation::Heap => heap.clone(),
                Relation::Index => residency(&self.index, Relation::Index, index, seed.named("cached index")),
                Relation::Map => map.clone(),
            },
            kernel_mirrors_buffers: self.kernel == KernelCopies::Warm,
            kernel: enum_map! {
                Relation::Heap => Residency::share(heap_share, index.heap_pages, seed.named("kernel's heap")),
                Relation::Index | Relation::Map => match self.index {
                    CacheState::Kernel => Residency::Whole { pages: index.index_pages },
                    _ => Residency::Nothing,
                },
            },
        }
    }
}

fn residency(state: &CacheState, relation: Relation, index: &Index, seed: Seed) -> Residency {
    match (state, index.trace()) {
        (CacheState::Cold | CacheState::Kernel, _) | (CacheState::Traced, None) => Residency::Nothing,
        (CacheState::Cached, _) => residency(&CacheState::Fraction(1.0), relation, index, seed),
        (CacheState::Pattern(pattern), _) => Residency::listed(pattern.cached_pages(index, seed)),
        (CacheState::Traced, Some(trace)) if relation == Relation::Heap => {
            Residency::listed(trace.cached_heap.clone().unwrap_or_default())
        }
        (CacheState::Traced, Some(trace)) => {
            let levels = index.inner_blocks().zip(trace.inner_pages.iter().flatten());
            let inner = levels.filter(|(_, cached)| **cached).flat_map(|(blocks, _)| blocks);
            Residency::listed(trace.cached_leaves.iter().flat_map(BlockSet::iter).chain(inner).collect())
        }
        // A trace may touch a small part of a huge table, so only its own pages are counted.
        (CacheState::Fraction(fraction), Some(_)) if relation == Relation::Heap => {
            Residency::listed(HitPattern::Fraction(*fraction).cached_pages(index, seed))
        }
        (CacheState::Fraction(fraction), Some(_)) => {
            let leaves = (0..index.batches()).map(|batch| index.leaf_block(batch));
            let pages = leaves.chain(index.inner_blocks().flatten());
            Residency::listed(pages.filter(|block| seed.unit((*block).into()) < *fraction).collect())
        }
        (CacheState::Fraction(fraction), None) => {
            let pages = if relation == Relation::Heap { index.heap_pages } else { index.index_pages };
            Residency::share(*fraction, pages, seed)
        }
    }
}

/// A subset of one relation's pages.
#[derive(Clone, Debug)]
pub enum Residency {
    Nothing,
    Whole { pages: u64 },
    Share { pages: u64, cached: u64, order: Permutation },
    Listed(Arc<BlockSet>),
}

impl Residency {
    fn listed(pages: BlockSet) -> Self {
        Self::Listed(pages.into())
    }

    fn share(fraction: f64, pages: u64, seed: Seed) -> Self {
        match (fraction * pages as f64).round() as u64 {
            cached if cached == pages => Self::Whole { pages },
            0 => Self::Nothing,
            cached => Self::Share { pages, cached, order: Permutation::new(pages, seed) },
        }
    }

    #[inline(always)]
    pub fn contains(&self, block: Block) -> bool {
        !matches!(self, Self::Nothing) && self.look_up(block)
    }

    fn look_up(&self, block: Block) -> bool {
        match self {
            Self::Nothing => false,
            Self::Whole { .. } => true,
            Self::Share { cached, order, .. } => order.at(block.into()) < *cached,
            Self::Listed(pages) => pages.contains(block),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Whole { pages: cached } | Self::Share { cached, .. } => *cached,
            Self::Listed(pages) => pages.count(),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        match self {
            Self::Nothing => Box::new(std::iter::empty()),
            Self::Listed(pages) => Box::new(pages.iter()),
            Self::Whole { pages } | Self::Share { pages, .. } => {
                Box::new((0..*pages as Block).filter(|block| self.contains(*block)))
            }
        }
    }
}

/// The pages of one relation that begin in the kernel's cache.
pub struct KernelContents(Vec<Residency>);

impl KernelContents {
    #[inline(always)]
    pub fn contains(&self, block: Block) -> bool {
        self.0.iter().any(|part| part.contains(block))
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    buffers: EnumMap<Relation, Residency>,
    kernel: EnumMap<Relation, Residency>,
    kernel_mirrors_buffers: bool,
}

impl Cache {
    pub fn of_heap_pages(pages: BlockSet) -> Self {
        let pages = Residency::listed(pages);
        let buffers = enum_map! { Relation::Heap => pages.clone(), _ => Residency::Nothing };
        Self { buffers, kernel: enum_map! { _ => Residency::Nothing }, kernel_mirrors_buffers: false }
    }

    /// With whole relations in the kernel's cache, and nothing in shared buffers.
    pub fn of_kernel(is_cached: EnumMap<Relation, bool>) -> Self {
        let kernel =
            is_cached.map(|_, is_cached| if is_cached { Residency::Whole { pages: 0 } } else { Residency::Nothing });
        Self { buffers: enum_map! { _ => Residency::Nothing }, kernel, kernel_mirrors_buffers: false }
    }

    /// The same cache, after a heap page has been read into shared buffers.
    pub fn with_heap_page(&self, block: Block) -> Self {
        let mut cache = self.clone();
        cache.buffers[Relation::Heap] = Residency::listed(self.buffers[Relation::Heap].iter().chain([block]).collect());
        cache
    }

    pub fn in_buffers(&self, relation: Relation) -> &Residency {
        &self.buffers[relation]
    }

    /// If shared buffers `overflow`, the pages that were meant for them begin in the kernel's cache as well.
    pub fn in_kernel(&self, relation: Relation, overflow: bool) -> KernelContents {
        let has_copies = overflow || self.kernel_mirrors_buffers;
        let parts = [&self.kernel[relation]].into_iter().chain(has_copies.then(|| self.in_buffers(relation)));
        KernelContents(parts.filter(|part| !matches!(part, Residency::Nothing)).cloned().collect())
    }
}
