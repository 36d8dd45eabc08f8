//! The keys that the search turns, and their values. `Conditions` says which of those are ordinary.

use std::sync::LazyLock;

use super::conditions::STOCK_MACHINES;
use super::knob::{Knob, Owner};
use crate::base::units::Nanos;
use crate::engine::config::{Consumer, IoMethod, JoinKind, JoinSettings, ScanKind, ScanSettings, Visibility};
use crate::scenario::{ClientEntry, Entries, JoinEntry, ProbeSource, ScanSpec, Scenario};
use crate::workload::cache::{CacheState, Misses};
use crate::workload::distribution::{Distribution, Weighted};
use crate::workload::hit_pattern::{Bursts, HitPattern, PatternTable, Periodic, Phase, WarmUp};
use crate::workload::layout::{Cyclic, Heap, Jumps, Layout, Runs, Shuffle, Skew};
use crate::workload::probes::{Keys, ProbeSettings};
use crate::workload::{Direction, Shape};

/// Those that decide which others apply come first.
static OF_SCANS: LazyLock<Vec<Knob>> = LazyLock::new(|| {
    let of_last_scan = [table(), cache(), probes()].into_iter().flatten().map(|knob| knob.owned_by(Owner::LastScan));
    [vec![join()], of_last_scan.collect(), query(), server(), machine()].into_iter().flatten().collect()
});

/// A statement has no table or query to vary.
static OF_STATEMENTS: LazyLock<Vec<Knob>> =
    LazyLock::new(|| [whole_caches(), server(), machine()].into_iter().flatten().collect());

pub fn knobs_for(case: &Scenario) -> &'static [Knob] {
    if case.statement.is_some() { &OF_STATEMENTS } else { &OF_SCANS }
}

const ALWAYS: f64 = 1.0;
const OFTEN: f64 = 0.5;
const SOMETIMES: f64 = 0.15;
const SELDOM: f64 = 0.05;

/// Every small number, since a loss can lie between two early doublings of the distance.
const COUNTS: [u64; 26] = [
    1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 30, 40, 60, 100, 150, 200, 300, 500, 1000, 2000, 5000, 10_000, 50_000,
    200_000,
];

/// The case that random ones are made from.
pub fn plain_case() -> Scenario {
    let heap = Heap::default();
    let mut scan = ScanSpec::generated(Layout::Random, heap.rows, heap.rows_per_page);
    scan.cache.index = CacheState::Cached;
    scan.consumer.limit = Some(100);
    Scenario::of(scan)
}

/// The values, and then the key left out.
fn or_none<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Option<T>> {
    values.into_iter().map(Some).chain([None])
}

/// The key left out, and then the values.
fn none_or<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Option<T>> {
    [None].into_iter().chain(values.into_iter().map(Some))
}

fn counts_up_to(most: u64) -> impl Iterator<Item = u64> {
    COUNTS.into_iter().filter(move |count| *count <= most)
}

fn join() -> Knob {
    let get = |case: &Scenario| (case.joins.len() <= 1).then(|| case.joins.first().map(|join| join.settings.kind));
    Knob::new("join.kind", none_or([JoinKind::NestedLoop, JoinKind::Merge]), get, set_join).turned(0.6)
}

/// The scan becomes a join's inner side, under a cached outer one, or stands alone again.
fn set_join(case: &mut Scenario, kind: Option<JoinKind>) {
    let earlier = case.joins.pop();
    let Some(kind) = kind else {
        if let Some(JoinEntry { inner, .. }) = earlier.filter(|join| join.inner.has_own_table()) {
            let consumer = Consumer { limit: case.main.consumer.limit, ..inner.consumer.clone() };
            case.main = ScanSpec { consumer, ..inner };
        }
        return;
    };
    let (inner, entries) = match earlier {
        Some(JoinEntry { inner, probes: ProbeSource::Drawn(probes), .. }) => (inner, probes.entries),
        Some(JoinEntry { inner, .. }) => (inner, Distribution::Exactly(1)),
        None => {
            let mut outer = ScanSpec::default();
            (outer.cache.heap, outer.cache.index) = (CacheState::Cached, CacheState::Cached);
            outer.consumer.limit = Some(60);
            let scan = std::mem::replace(&mut case.main, outer);
            let consumer = Consumer { all_visible: scan.consumer.all_visible, ..Consumer::default() };
            (ScanSpec { consumer, scan: ScanSettings::default(), ..scan }, Distribution::Exactly(20))
        }
    };
    case.clients.clear();
    let probes = ProbeSource::Drawn(ProbeSettings { entries, ..ProbeSettings::default() });
    case.joins.push(JoinEntry { settings: JoinSettings { kind, ..JoinSettings::default() }, probes, inner });
}

fn layout(case: &mut Scenario) -> Option<&mut Layout> {
    if let Entries::Generated(layout) = &mut case.last_scan_mut().workload.entries { Some(layout) } else { None }
}

fn generated(case: &mut Scenario) -> Option<&mut Heap> {
    layout(case)?;
    Some(&mut case.last_scan_mut().workload.heap)
}

/// The last scan, if it is an index scan.
fn index_scan(case: &mut Scenario) -> Option<&mut ScanSpec> {
    Some(case.last_scan_mut()).filter(|spec| spec.scan.kind == ScanKind::Index)
}

fn table() -> Vec<Knob> {
    let layouts = [
        Layout::Sequential,
        Layout::Random,
        Layout::Runs(Runs::default()),
        Layout::Shuffle(Shuffle::default()),
        Layout::Cyclic(Cyclic::default()),
        Layout::Zipf(Skew::default()),
        Layout::Periodic(Jumps { jump: 10_007 }),
        Layout::MissPattern(Periodic { period: 32, cold_prefix: 0 }),
    ];
    let words = layouts.each_ref().map(|layout| layout.word().to_owned());
    let set_layout = move |case: &mut Scenario, word: String| {
        let named = layouts.iter().find(|layout| layout.word() == word);
        layout(case).zip(named).into_iter().for_each(|(own, named)| *own = named.clone());
    };
    /// A knob for one key of one layout.
    macro_rules! of_layout {
        ($layout:ident . $key:ident, $values:expr) => {
            Knob::of(concat!("workload.", stringify!($key)), $values, |case| match layout(case)? {
                Layout::$layout(keys) => Some(&mut keys.$key),
                _ => None,
            })
            .ordered()
            .turned(ALWAYS)
        };
    }
    vec![
        Knob::new("workload.layout", words, |case| Some(case.last_scan().layout()?.word().into()), set_layout)
            .turned(ALWAYS),
        of_layout!(Runs.run_pages, [2, 4, 8, 16, 32, 64]).plain_at(16),
        of_layout!(Shuffle.row_scatter, [8.0, 60.0, 250.0, 1000.0]),
        of_layout!(Cyclic.cycles, [2, 7, 30, 100, 1000]).plain_at(100),
        of_layout!(MissPattern.period, [2, 3, 5, 8, 16, 32, 64, 128, 300, 600, 1000]).plain_at(32),
        of_layout!(MissPattern.cold_prefix, [0, 1, 3, 10, 50]),
        Knob::of("workload.rows", [2000, 4000, 10_000, 50_000, 200_000, 1_000_000], |case| {
            Some(&mut generated(case)?.rows)
        })
        .size()
        .turned(ALWAYS),
        Knob::of("workload.rows_per_page", [1, 5, 21, 61, 157], |case| Some(&mut generated(case)?.rows_per_page))
            .ordered()
            .plain_at(61)
            .turned(ALWAYS),
        Knob::of("workload.items_per_leaf", [20, 100, Shape::default().items_per_leaf, 1300], |case| {
            generated(case)?;
            Some(&mut case.last_scan_mut().workload.shape.items_per_leaf)
        })
        .ordered()
        .plain_at(Shape::default().items_per_leaf),
        Knob::of("scan.kind", [ScanKind::Index, ScanKind::Bitmap, ScanKind::Sequential], |case| {
            Some(&mut case.last_scan_mut().scan.kind)
        })
        .turned(0.3),
        Knob::of("workload.direction", [Direction::Forward, Direction::Backward], |case| {
            Some(&mut index_scan(case)?.workload.shape.direction)
        })
        .turned(OFTEN),
        Knob::of("consumer.all_visible", none_or([0.5, 0.9, 0.99].map(Visibility::Fraction)), |case| {
            Some(&mut index_scan(case)?.consumer.all_visible)
        })
        .ordered()
        .turned(SOMETIMES),
    ]
}

fn cache() -> Vec<Knob> {
    let shares = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99, 0.997, 0.999].map(CacheState::Fraction);
    let shares = [CacheState::Cold].into_iter().chain(shares).chain([CacheState::Cached]);
    let misses =
        [Misses::Device, Misses::KernelShare(0.5), Misses::KernelShare(0.9), Misses::KernelShare(0.99), Misses::Kernel];
    fn own_cache(case: &mut Scenario) -> Option<&mut crate::workload::CacheSettings> {
        Some(case.last_scan_mut()).filter(|spec| spec.has_own_table()).map(|spec| &mut spec.cache)
    }
    vec![
        Knob::of("cache.heap", shares, |case| Some(&mut own_cache(case)?.heap)).ordered().turned(0.65),
        Knob::of("cache.heap", hit_patterns(), |case| Some(&mut own_cache(case)?.heap)).plain_at("cold"),
        Knob::of("cache.misses", misses, |case| Some(&mut own_cache(case)?.misses)).ordered().turned(0.35),
        Knob::of("cache.index", [CacheState::Cold, CacheState::Kernel, CacheState::Cached], |case| {
            Some(&mut own_cache(case)?.index)
        })
        .turned(SOMETIMES),
    ]
}

fn whole_caches() -> Vec<Knob> {
    let states = || [CacheState::Cold, CacheState::Kernel, CacheState::Cached];
    vec![
        Knob::of("cache.heap", states(), |case| Some(&mut case.main.cache.heap)).turned(OFTEN),
        Knob::of("cache.index", states(), |case| Some(&mut case.main.cache.index)).turned(OFTEN),
    ]
}

fn hit_patterns() -> impl Iterator<Item = CacheState> {
    /// More pages than any scan reads, so that the phases do not begin again.
    const LONG_STRETCH: u64 = 100_000;
    let periodic = [4, 20, 200].map(|period| PatternTable::Periodic(Periodic { period, cold_prefix: 0 }));
    let bursts = [(50, 5), (1000, 20)].map(|(hits, misses)| PatternTable::Bursts(Bursts { hits, misses }));
    let warm_up = PatternTable::WarmUp(WarmUp { pages: 100, fraction: 1.0 });
    let cold_start =
        vec![Phase { pages: 10, heap: HitPattern::Cold }, Phase { pages: LONG_STRETCH, heap: HitPattern::Cached }];
    let tables = periodic.into_iter().chain(bursts).chain([warm_up]).map(HitPattern::Table);
    tables.chain([HitPattern::Phases(cold_start)]).map(CacheState::Pattern)
}

fn probes() -> Vec<Knob> {
    fn of_join(case: &mut Scenario, kinds: impl Fn(JoinKind) -> bool) -> Option<&mut ProbeSettings> {
        match case.joins.last_mut()? {
            JoinEntry { settings, probes: ProbeSource::Drawn(probes), .. } if kinds(settings.kind) => Some(probes),
            _ => None,
        }
    }
    fn of_nested_loop(case: &mut Scenario) -> Option<&mut ProbeSettings> {
        of_join(case, |kind| kind == JoinKind::NestedLoop)
    }
    // A semi-join with a further condition nearly always finds what it wants at once.
    let mostly_one = [20, 100].map(|rare| {
        Distribution::Weighted([(1, 19.0), (rare, 1.0)].map(|(count, weight)| Weighted { count, weight }).into())
    });
    let varying = mostly_one.into_iter().chain([Distribution::Geometric { mean: 3.0 }]).map(Some);
    vec![
        Knob::of("probes.entries", counts_up_to(2000).map(Distribution::Exactly), |case| {
            Some(&mut of_join(case, |_| true)?.entries)
        })
        .size()
        .turned(ALWAYS),
        Knob::of("probes.taken", or_none(counts_up_to(100).map(Distribution::Exactly)), |case| {
            Some(&mut of_nested_loop(case)?.taken)
        })
        .size()
        .turned(OFTEN),
        Knob::of("probes.taken", varying, |case| Some(&mut of_nested_loop(case)?.taken)).plain_at(()).turned(0.25),
        Knob::of("probes.keys", none_or([Keys::Ascending]), |case| Some(&mut of_nested_loop(case)?.keys)).turned(OFTEN),
        Knob::of("probes.repeats", [0.0, 0.05, 0.3], |case| Some(&mut of_join(case, |_| true)?.repeats))
            .ordered()
            .turned(OFTEN),
    ]
}

fn query() -> Vec<Knob> {
    fn alone(case: &mut Scenario) -> Option<&mut ScanSpec> {
        case.joins.is_empty().then_some(&mut case.main)
    }
    fn outer(case: &mut Scenario) -> Option<&mut ScanSpec> {
        (!case.joins.is_empty()).then_some(&mut case.main)
    }
    let can_have_copies = |case: &Scenario| {
        case.joins.is_empty()
            && case.main.consumer.queries.is_some()
            && (case.clients.is_empty() || case.has_equal_clients())
    };
    let copies = move |case: &Scenario| can_have_copies(case).then(|| case.clients.first().map(|client| client.count));
    let set_copies = |case: &mut Scenario, count: Option<u32>| {
        case.clients = Vec::from_iter(count.map(|count| ClientEntry { count, policy: None, query: case.main.clone() }));
    };
    vec![
        Knob::of("scan.entries", or_none(COUNTS), |case| Some(&mut alone(case)?.scan.entries)).size().turned(OFTEN),
        Knob::of("consumer.limit", or_none(COUNTS), |case| Some(&mut alone(case)?.consumer.limit))
            .size()
            .turned(ALWAYS),
        Knob::of("consumer.limit", [5, 20, 60, 200, 600].map(Some), |case| Some(&mut outer(case)?.consumer.limit))
            .size()
            .turned(ALWAYS),
        Knob::of("cache.heap", [CacheState::Cached, CacheState::Cold], |case| Some(&mut outer(case)?.cache.heap)),
        Knob::of("consumer.restore_every", or_none([5, 20, 100, 500, 2000]), |case| {
            Some(alone(case)?)
                .filter(|spec| spec.scan.kind == ScanKind::Index)
                .map(|spec| &mut spec.consumer.restore_every)
        })
        .size()
        .turned(SOMETIMES),
        Knob::of("scan.parallel_workers", [0, 2], |case| Some(&mut alone(case)?.scan.parallel_workers))
            .turned(SOMETIMES),
        Knob::new("client.count", none_or([1, 3, 7]), copies, set_copies).ordered().turned(SELDOM),
    ]
}

fn server() -> Vec<Knob> {
    /// A knob for a setting, whose values are in order. The key is left out at its default.
    macro_rules! setting {
        ($key:ident, $values:expr, default $default:expr, if $applies:expr) => {{
            let applies: fn(&Scenario) -> bool = $applies;
            let get = move |case: &Scenario| applies(case).then(|| case.postgres.$key.unwrap_or($default));
            let set =
                |case: &mut Scenario, value: u32| case.postgres.$key = Some(value).filter(|value| *value != $default);
            Knob::new(concat!("postgres.", stringify!($key)), $values, get, set).ordered().plain_at($default)
        }};
    }
    fn has_workers(case: &Scenario) -> bool {
        case.postgres.io_method.is_none_or(|method| method == IoMethod::Worker)
    }
    fn has_growing_pool(case: &Scenario) -> bool {
        case.postgres.dynamic_pool_key().is_some() || case.postgres.version == Some(19)
    }
    vec![
        Knob::of("postgres.io_method", none_or([IoMethod::IoUring, IoMethod::Sync]), |case| {
            Some(&mut case.postgres.io_method)
        })
        .turned(ALWAYS),
        setting!(effective_io_concurrency, [1, 4, 16, 32, 64, 128, 256], default 16, if |_| true).turned(OFTEN),
        setting!(io_combine_limit, [4, 16, 32, 64], default 16, if |_| true).turned(SOMETIMES),
        setting!(io_workers, [1, 3, 8, 16, 32], default 3, if |case| has_workers(case) && !has_growing_pool(case))
            .turned(OFTEN),
        Knob::new(
            "postgres.io_min_workers",
            [1, 2, 4, 8, 16, 32],
            |case| (has_workers(case) && has_growing_pool(case)).then(|| case.postgres.io_min_workers.unwrap_or(2)),
            |case, workers: u32| {
                case.postgres.io_min_workers = Some(workers);
                case.postgres.io_max_workers = Some(workers).filter(|workers| *workers > 8);
            },
        )
        .ordered()
        .plain_at(2)
        .turned(OFTEN),
        Knob::of("postgres.direct_io", none_or([true]), |case| Some(&mut case.postgres.direct_io)),
        Knob::new(
            "postgres.shared_buffers",
            none_or(["128MB".to_owned()]),
            |case| Some(case.postgres.shared_buffers.map(crate::base::units::size_text)),
            |case, size| case.postgres.shared_buffers = size.map(|_| 128 << 20),
        ),
    ]
}

fn machine() -> Vec<Knob> {
    let names = STOCK_MACHINES.into_iter().chain(["query-vm", "second-vm", "reference-vm"]).map(String::from);
    let set_machine = |case: &mut Scenario, name: String| case.machine = name.as_str().into();
    vec![
        Knob::new("machine", names, |case| Some(case.machine.written.clone()), set_machine).turned(ALWAYS),
        Knob::of("cpu.per_tuple", none_or([30, 500, 3000, 30_000].map(Nanos)), |case| Some(&mut case.cpu.per_tuple)),
        Knob::of("scale.cpu", [0.5, 1.0, 2.0], |case| Some(&mut case.scale.cpu)).ordered().plain_at(1.0),
        Knob::of("scale.latency", [0.5, 1.0, 2.0], |case| Some(&mut case.scale.latency)).ordered().plain_at(1.0),
    ]
}
