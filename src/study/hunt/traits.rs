//! The cases that a hunt may try: the options of each trait, and the scenario that a choice of them makes.

use crate::base::units::Nanos;
use crate::engine::config::{Consumer, IoMethod, JoinKind, JoinSettings, ScanKind, Visibility};
use crate::scenario::{ClientEntry, Entries, JoinEntry, ProbeSource, ScanSpec, Scenario};
use crate::workload::cache::{CacheState, Misses};
use crate::workload::distribution::{Distribution, Weighted};
use crate::workload::hit_pattern::{Bursts, HitPattern, PatternTable, Periodic, Phase, WarmUp};
use crate::workload::layout::{Cyclic, Jumps, Layout, Runs, Shuffle, Skew};
use crate::workload::probes::{Keys, ProbeSettings};
use crate::workload::{Direction, Shape};

/// Block switches in a case, at most. It keeps a hunt within a minute even for a script.
const MAX_STEPS: u64 = 6000;
/// A table of this many pages fits in the smaller of the two buffer pools.
const MAX_PAGES: u64 = 12_000;

/// More pages than any scan reads, so that phases do not begin again.
const LONG_STRETCH: u64 = 100_000;
const MACHINES: [&str; 8] =
    ["sata-ssd", "hdd", "ebs-gp3", "ebs-io2", "azure-premium", "page-server", "reference-vm", "query-vm"];

#[derive(Clone, Copy, PartialEq)]
enum Repetition {
    Rescans,
    Restores,
}

#[derive(Clone, Copy)]
enum Neighbour {
    SameTable,
    OwnTable,
    ManyEqual,
}

/// Given the number of a trait's options, it answers the place of one. The first option is always the simplest.
struct Chooser<'a>(&'a mut dyn FnMut(usize) -> usize);

impl Chooser<'_> {
    fn one<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0(options.len())].clone()
    }

    /// The first `blanks` options are to leave the trait out.
    fn maybe<T: Clone>(&mut self, blanks: usize, options: &[T]) -> Option<T> {
        self.0(blanks + options.len()).checked_sub(blanks).map(|index| options[index].clone())
    }
}

pub struct Traits {
    steps: u64,
    /// How many times larger the table is than the part that is scanned. Above 1 the scan stops early.
    table_factor: u64,
    stops_at_limit: bool,
    repetition: Option<Repetition>,
    layout: Layout,
    rows_per_page: u64,
    shape: Shape,
    heap: CacheState,
    index: CacheState,
    all_visible: Option<Visibility>,
    /// The machine and the server's settings.
    server: Scenario,
    table_scan: Option<ScanKind>,
    parallel_workers: u32,
    neighbour: Option<Neighbour>,
    join: Option<JoinKind>,
    probes: ProbeSettings,
    kernel_share: Option<f64>,
}

impl Traits {
    /// Every trait is chosen whether or not it matters to the case, so each has a fixed place in a genome.
    pub fn choose(choice: &mut dyn FnMut(usize) -> usize) -> Self {
        let mut pick = Chooser(choice);
        let steps = pick.one(&[1, 2, 3, 4, 6, 8, 12, 20, 40, 100, 200, 400, 800, 1500, 3000, MAX_STEPS]);
        let table_factor = pick.one(&[1, 2, 10, 1000]);
        let stops_at_limit = pick.one(&[false, true]);
        let repetition = pick.maybe(3, &[Repetition::Rescans, Repetition::Restores]);
        let layout = pick.0(LAYOUTS);
        let rows_per_page = pick.one(&[61, 1, 5, 21, 157]);
        let shape = Shape {
            items_per_leaf: pick.maybe(2, &[20, 100, 1300]).unwrap_or(Shape::default().items_per_leaf),
            direction: pick.maybe(2, &[Direction::Backward]).unwrap_or(Direction::Forward),
        };
        let layout = layouts(&mut pick)[layout].clone();
        let heap = pick.one(&heap_caches());
        let index = pick.one(&[CacheState::Cold, CacheState::Cached, CacheState::Cached, CacheState::Kernel]);
        let all_visible = pick.maybe(4, &[0.5, 0.95, 0.999]).map(Visibility::Fraction);
        let mut server = server(&mut pick);
        let table_scan = pick.maybe(4, &[ScanKind::Bitmap, ScanKind::Sequential]);
        let parallel_workers = pick.maybe(5, &[2]).unwrap_or(0);
        if let Some(workers) = pick.maybe(2, &[8, 32]) {
            server.postgres.io_workers = None;
            server.postgres.io_max_workers = Some(workers);
        }
        Self {
            steps,
            table_factor,
            stops_at_limit,
            repetition,
            layout,
            rows_per_page,
            shape,
            heap,
            index,
            all_visible,
            server,
            table_scan,
            parallel_workers,
            neighbour: pick.maybe(5, &[Neighbour::SameTable, Neighbour::OwnTable, Neighbour::ManyEqual]),
            join: pick.maybe(3, &[JoinKind::NestedLoop, JoinKind::NestedLoop, JoinKind::Merge]),
            probes: pick.one(&probes()),
            kernel_share: pick.maybe(4, &[0.5, 0.9]),
        }
    }

    pub fn case(&self) -> Scenario {
        let mut case = Scenario { main: self.scan(), ..self.server.clone() };
        if let (Some(kind), None) = (self.join, self.table_scan) {
            self.put_under_join(&mut case, kind);
        }
        let client = match self.neighbour {
            Some(Neighbour::ManyEqual) if self.steps <= MAX_STEPS / 8 && case.joins.is_empty() => {
                Some((7, case.main.clone()))
            }
            Some(Neighbour::SameTable) => {
                let consumer = Consumer { limit: Some(self.entries()), ..Consumer::default() };
                Some((1, ScanSpec { consumer, ..ScanSpec::of(Entries::OfMainTable) }))
            }
            Some(Neighbour::OwnTable) => Some((1, ScanSpec::generated(Layout::Random, self.steps, 1))),
            Some(Neighbour::ManyEqual) | None => None,
        };
        case.clients.extend(client.map(|(count, query)| ClientEntry { count, policy: None, query }));
        case
    }

    /// These layouts give all the rows of a page together, so a step is a page.
    fn goes_by_page(&self) -> bool {
        matches!(self.layout, Layout::Sequential | Layout::MissPattern { .. } | Layout::Runs { .. })
    }

    fn rows_per_step(&self) -> u64 {
        if self.goes_by_page() { self.rows_per_page } else { 1 }
    }

    fn entries(&self) -> u64 {
        (self.steps * self.rows_per_step()).min(MAX_STEPS * self.shape.items_per_leaf)
    }

    fn is_direct(&self) -> bool {
        self.server.postgres.direct_io == Some(true)
    }

    /// Direct I/O has no use for the kernel's cache.
    fn usable(&self, state: &CacheState) -> CacheState {
        if *state == CacheState::Kernel && self.is_direct() { CacheState::Cold } else { state.clone() }
    }

    fn heap_cache(&self) -> CacheState {
        let layout_decides = self.layout.decides_cache() && self.heap != CacheState::Kernel;
        if layout_decides { CacheState::Cold } else { self.usable(&self.heap) }
    }

    fn scan(&self) -> ScanSpec {
        let most_rows = MAX_PAGES * if self.goes_by_page() { self.rows_per_page } else { self.rows_per_page.min(5) };
        let entries = self.entries();
        let rows = most_rows.min(entries * self.table_factor);
        let mut spec = ScanSpec::generated(self.layout.clone(), rows, self.rows_per_page);
        let ScanSpec { workload, cache, scan, consumer } = &mut spec;
        workload.shape.items_per_leaf = self.shape.items_per_leaf;
        cache.heap = self.heap_cache();
        cache.index = self.usable(&self.index);
        if cache.heap != CacheState::Kernel && !self.is_direct() {
            cache.misses = self.kernel_share.map_or(Misses::Device, Misses::KernelShare);
        }
        if rows > entries {
            let stop = if self.stops_at_limit { &mut consumer.limit } else { &mut consumer.stop_after };
            *stop = Some(entries);
        }
        scan.kind = self.table_scan.unwrap_or(ScanKind::Index);
        // Only an index scan has a direction, marks and all-visible pages.
        if scan.kind == ScanKind::Index {
            workload.shape.direction = self.shape.direction;
            consumer.all_visible = self.all_visible;
            match self.repetition {
                Some(Repetition::Rescans) if self.steps <= MAX_STEPS / 20 => consumer.rescans = Some(20),
                Some(Repetition::Restores) => consumer.restore_every = Some(20 * self.rows_per_step()),
                _ => {}
            }
        }
        if *consumer == Consumer::default() {
            scan.parallel_workers = self.parallel_workers;
        }
        spec
    }

    /// Makes the scan the inner side of a join, whose outer side is a small table in random order.
    fn put_under_join(&self, case: &mut Scenario, kind: JoinKind) {
        let mut outer = ScanSpec::generated(Layout::Random, self.steps.div_ceil(30).max(2), 1);
        // Only the plain states apply to any layout.
        if matches!(case.main.cache.heap, CacheState::Kernel | CacheState::Cached) {
            outer.cache.heap = case.main.cache.heap.clone();
        }
        outer.cache.index = CacheState::Cached;
        outer.scan = std::mem::take(&mut case.main.scan);
        let consumer = Consumer { all_visible: self.all_visible, ..Consumer::default() };
        case.joins.push(JoinEntry {
            settings: JoinSettings { kind, ..JoinSettings::default() },
            probes: ProbeSource::Drawn(self.probes.clone()),
            inner: ScanSpec { consumer, ..std::mem::replace(&mut case.main, outer) },
        });
    }
}

fn heap_caches() -> Vec<CacheState> {
    let mut states = vec![CacheState::Cold, CacheState::Cold, CacheState::Kernel, CacheState::Cached];
    states.extend([0.3, 0.7, 0.9, 0.99, 0.998].map(CacheState::Fraction));
    let periodic = [4, 20, 200].map(|period| PatternTable::Periodic(Periodic { period, cold_prefix: 0 }));
    let bursts = [(50, 5), (1000, 20)].map(|(hits, misses)| PatternTable::Bursts(Bursts { hits, misses }));
    let warm_up = PatternTable::WarmUp(WarmUp { pages: 100, fraction: 1.0 });
    let cold_start =
        vec![Phase { pages: 10, heap: HitPattern::Cold }, Phase { pages: LONG_STRETCH, heap: HitPattern::Cached }];
    let tables = periodic.into_iter().chain(bursts).chain([warm_up]).map(HitPattern::Table);
    states.extend(tables.chain([HitPattern::Phases(cold_start)]).map(CacheState::Pattern));
    states
}

const LAYOUTS: usize = 8;

fn layouts(pick: &mut Chooser) -> [Layout; LAYOUTS] {
    let period = pick.one(&[1, 2, 3, 5, 8, 16, 32, 64, 128, 300, 600, 1000]);
    [
        Layout::Sequential,
        Layout::Random,
        Layout::MissPattern(Periodic { period, cold_prefix: pick.one(&[0, 1, 3, 10, 50]) }),
        Layout::Runs(Runs { run_pages: pick.one(&[16, 2, 4, 64]) }),
        Layout::Cyclic(Cyclic { cycles: pick.one(&[100, 2, 7, 30]) }),
        Layout::Periodic(Jumps { jump: pick.one(&[10007, 101, 997, 7919]) }),
        Layout::Shuffle(Shuffle { row_scatter: pick.one(&[8.0, 60.0, 1000.0]), ..Shuffle::default() }),
        Layout::Zipf(Skew::default()),
    ]
}

fn server(pick: &mut Chooser) -> Scenario {
    let mut server = Scenario::default();
    if let Some(machine) = pick.maybe(1, &MACHINES) {
        server.machine = machine.into();
    }
    server.postgres.io_method = pick.maybe(1, &[IoMethod::IoUring, IoMethod::Sync]);
    server.postgres.direct_io = pick.maybe(1, &[true]);
    server.postgres.io_workers = pick.maybe(1, &[1, 8, 32]);
    server.postgres.effective_io_concurrency = pick.maybe(1, &[1, 4, 64, 256]);
    server.postgres.shared_buffers = pick.maybe(1, &[128 << 20]);
    server.cpu.per_tuple = pick.maybe(1, &[30, 500, 3000, 30_000]).map(Nanos);
    server.scale.cpu = pick.one(&[1.0, 1.0, 0.5, 2.0]);
    server.scale.latency = pick.one(&[1.0, 1.0, 0.5, 2.0]);
    server
}

fn probes() -> [ProbeSettings; 7] {
    let matching = |entries| ProbeSettings { entries, ..ProbeSettings::default() };
    let exactly = |entries| matching(Distribution::Exactly(entries));
    let ascending = |entries| ProbeSettings { keys: Some(Keys::Ascending), repeats: 0.3, ..exactly(entries) };
    let mostly_one = [(1, 19.0), (50, 1.0)].map(|(count, weight)| Weighted { count, weight });
    [
        exactly(5),
        matching(Distribution::Geometric { mean: 3.0 }),
        matching(Distribution::Uniform { min: 20, max: 140 }),
        ProbeSettings { taken: Some(Distribution::Exactly(5)), ..exactly(2000) },
        ProbeSettings { taken: Some(Distribution::Weighted(mostly_one.into())), ..exactly(400) },
        ascending(8),
        ProbeSettings { gap: Distribution::Exactly(2), ..ascending(1) },
    ]
}
