//! The cases that a hunt may try: the options of each trait, and the scenario that a choice of them makes.

use crate::base::units::Nanos;
use crate::engine::config::{Consumer, Cpu, IoMethod, JoinKind, JoinSettings, Postgres, Scale, ScanKind, ScanSettings};
use crate::scenario::Draft;
use crate::scenario::draft::{Cached, Layout, Verbatim};
use crate::scenario::keys::{ClientKeys, TopKeys};
use crate::workload::distribution::{Distribution, Weighted};
use crate::workload::probes::{Keys, ProbeSettings};
use crate::workload::{CacheSettings, Direction, Shape};

/// Block switches in a case, at most. It keeps a hunt within a minute even for a script.
const MAX_STEPS: u64 = 6000;
/// A table of this many pages fits in the smaller of the two buffer pools.
const MAX_PAGES: u64 = 12_000;

const HEAP_CACHES: [Cached; 16] = [
    Cached::Nothing,
    Cached::Nothing,
    Cached::InKernel,
    Cached::All,
    Cached::Share(0.3),
    Cached::Share(0.7),
    Cached::Share(0.9),
    Cached::Share(0.99),
    Cached::Share(0.998),
    Cached::AllButOneIn(4),
    Cached::AllButOneIn(20),
    Cached::AllButOneIn(200),
    Cached::Bursts { hits: 50, misses: 5 },
    Cached::Bursts { hits: 1000, misses: 20 },
    Cached::WarmUp(100),
    Cached::AllButFirst(10),
];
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
        self.0(blanks + options.len()).checked_sub(blanks).map(|place| options[place].clone())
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
    items_per_leaf: Option<u64>,
    direction: Option<Direction>,
    heap: Cached,
    index: Option<Cached>,
    all_visible: Option<f64>,
    /// The machine and the server's settings.
    server: Draft,
    table_scan: Option<ScanKind>,
    parallel_workers: Option<u32>,
    neighbour: Option<Neighbour>,
    join: Option<JoinKind>,
    probes: Draft,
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
        let items_per_leaf = pick.maybe(2, &[20, 100, 1300]);
        let direction = pick.maybe(2, &[Direction::Backward]);
        let layout = layouts(&mut pick)[layout];
        let heap = pick.one(&HEAP_CACHES);
        let index = pick.maybe(1, &[Cached::All, Cached::All, Cached::InKernel]);
        let all_visible = pick.maybe(4, &[0.5, 0.95, 0.999]);
        let mut server = server(&mut pick);
        let table_scan = pick.maybe(4, &[ScanKind::Bitmap, ScanKind::Sequential]);
        let parallel_workers = pick.maybe(5, &[2]);
        if let Some(workers) = pick.maybe(2, &[8, 32]) {
            server.remove(Postgres::io_workers).set(Postgres::io_max_workers, workers);
        }
        Self {
            steps,
            table_factor,
            stops_at_limit,
            repetition,
            layout,
            rows_per_page,
            items_per_leaf,
            direction,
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

    pub fn case(&self) -> Draft {
        let join = self.join.filter(|_| self.table_scan.is_none());
        let mut query = self.scan();
        if let Some(kind) = join {
            query = self.joined(query, kind);
        }
        let client = self.neighbour.and_then(|neighbour| match neighbour {
            Neighbour::ManyEqual if self.steps > MAX_STEPS / 8 || join.is_some() => None,
            Neighbour::ManyEqual => Some(query.clone().with(ClientKeys::count, 7)),
            Neighbour::SameTable => Some(Draft::default().with(Consumer::limit, self.entries())),
            Neighbour::OwnTable => Some(Draft::of_table(Layout::Random, self.steps, 1)),
        });
        query.overlay(&self.server);
        client.into_iter().fold(query, Draft::with_client)
    }

    /// These layouts give all the rows of a page together, so a step is a page.
    fn goes_by_page(&self) -> bool {
        matches!(self.layout, Layout::Sequential | Layout::MissPattern { .. } | Layout::Runs { .. })
    }

    fn rows_per_step(&self) -> u64 {
        if self.goes_by_page() { self.rows_per_page } else { 1 }
    }

    fn entries(&self) -> u64 {
        (self.steps * self.rows_per_step()).min(MAX_STEPS * self.items_per_leaf.unwrap_or(366))
    }

    fn is_direct(&self) -> bool {
        self.server.has(Postgres::direct_io)
    }

    /// Direct I/O has no use for the kernel's cache.
    fn usable(&self, cached: Cached) -> Cached {
        if cached == Cached::InKernel && self.is_direct() { Cached::Nothing } else { cached }
    }

    fn heap_cache(&self) -> Cached {
        let layout_decides = matches!(self.layout, Layout::MissPattern { .. }) && self.heap != Cached::InKernel;
        self.usable(if layout_decides { Cached::Nothing } else { self.heap })
    }

    fn scan(&self) -> Draft {
        let most_rows = MAX_PAGES * if self.goes_by_page() { self.rows_per_page } else { self.rows_per_page.min(5) };
        let (entries, heap) = (self.entries(), self.heap_cache());
        let rows = most_rows.min(entries * self.table_factor);
        let mut scan = Draft::of_table(self.layout, rows, self.rows_per_page);
        scan.set_some(Shape::items_per_leaf, self.items_per_leaf)
            .set(CacheSettings::heap, heap)
            .set_some(CacheSettings::index, self.index.map(|index| self.usable(index)))
            .set_some(
                CacheSettings::misses,
                self.kernel_share.filter(|_| heap != Cached::InKernel && !self.is_direct()),
            )
            .set_some(ScanSettings::kind, self.table_scan);
        let stop = if self.stops_at_limit { Consumer::limit } else { Consumer::stop_after };
        scan.set_some(stop, (rows > entries).then_some(entries));
        // Only an index scan has a direction, marks and all-visible pages.
        if self.table_scan.is_none() {
            let rescans = self.repetition == Some(Repetition::Rescans) && self.steps <= MAX_STEPS / 20;
            let restores = self.repetition == Some(Repetition::Restores);
            scan.set_some(Shape::direction, self.direction)
                .set_some(Consumer::all_visible, self.all_visible)
                .set_some(Consumer::rescans, rescans.then_some(20))
                .set_some(Consumer::restore_every, restores.then_some(20 * self.rows_per_step()));
        }
        let is_plain = scan.entries::<Consumer>().next().is_none();
        scan.set_some(ScanSettings::parallel_workers, self.parallel_workers.filter(|_| is_plain));
        scan
    }

    /// Makes the scan the inner side of a join, whose outer side is a small table in random order.
    fn joined(&self, scan: Draft, kind: JoinKind) -> Draft {
        // Only the plain states apply to any layout.
        let heap = Some(self.heap_cache()).filter(|heap| matches!(heap, Cached::InKernel | Cached::All));
        let mut outer = Draft::of_table(Layout::Random, self.steps.div_ceil(30).max(2), 1);
        outer
            .set(CacheSettings::heap, heap.unwrap_or(Cached::Nothing))
            .set(CacheSettings::index, Cached::All)
            .overlay(&scan.only::<ScanSettings>());
        let mut inner = Draft::default().with(JoinSettings::kind, kind);
        inner
            .overlay(&scan.without::<ScanSettings>().without::<Consumer>())
            .overlay(&self.probes)
            .set_some(Consumer::all_visible, self.all_visible);
        outer.with_join(inner)
    }
}

const LAYOUTS: usize = 8;

fn layouts(pick: &mut Chooser) -> [Layout; LAYOUTS] {
    let period = pick.one(&[1, 2, 3, 5, 8, 16, 32, 64, 128, 300, 600, 1000]);
    [
        Layout::Sequential,
        Layout::Random,
        Layout::MissPattern { period, cold_prefix: pick.one(&[0, 1, 3, 10, 50]) },
        Layout::Runs { run_pages: pick.one(&[16, 2, 4, 64]) },
        Layout::Cyclic { cycles: pick.one(&[100, 2, 7, 30]) },
        Layout::Periodic { jump: pick.one(&[10007, 101, 997, 7919]) },
        Layout::Shuffle { row_scatter: pick.one(&[8.0, 60.0, 1000.0]) },
        Layout::Zipf,
    ]
}

fn server(pick: &mut Chooser) -> Draft {
    let mut server = Draft::default();
    server
        .set_some(TopKeys::machine, pick.maybe(1, &MACHINES))
        .set_some(Postgres::io_method, pick.maybe(1, &[IoMethod::IoUring, IoMethod::Sync]))
        .set_some(Postgres::direct_io, pick.maybe(1, &[true]))
        .set_some(Postgres::io_workers, pick.maybe(1, &[1, 8, 32]))
        .set_some(Postgres::effective_io_concurrency, pick.maybe(1, &[1, 4, 64, 256]))
        .set_some(Postgres::shared_buffers, pick.maybe(1, &[128 << 20]).map(Verbatim::size))
        .set_some(Cpu::per_tuple, pick.maybe(1, &[30, 500, 3000, 30_000]).map(Nanos))
        .set_some(Scale::cpu, pick.maybe(2, &[0.5, 2.0]))
        .set_some(Scale::latency, pick.maybe(2, &[0.5, 2.0]));
    server
}

fn probes() -> [Draft; 7] {
    let matching = |entries| Draft::default().with(ProbeSettings::entries, entries);
    let exactly = |entries| matching(Distribution::exactly(entries));
    let ascending =
        |entries| exactly(entries).with(ProbeSettings::keys, Keys::Ascending).with(ProbeSettings::repeats, 0.3);
    let mostly_one = [(1, 19.0), (50, 1.0)].map(|(count, weight)| Weighted { count, weight });
    [
        exactly(5),
        matching(Distribution::Geometric { mean: 3.0 }),
        matching(Distribution::Uniform { min: 20, max: 140 }),
        exactly(2000).with(ProbeSettings::taken, Distribution::exactly(5)),
        exactly(400).with(ProbeSettings::taken, Distribution::Weighted(mostly_one.into())),
        ascending(8),
        ascending(1).with(ProbeSettings::gap, Distribution::exactly(2)),
    ]
}
