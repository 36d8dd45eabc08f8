//! The most memory that a run can take. Each size allows for the spare half of a vector that has just grown.

use super::backend::scheduler;
use super::config::{Consumer, ScanKind, ScanSettings, Setup};
use crate::base::limits;
use crate::workload::IndexSpec;

/// The buffer pool's entry for a page near one that was touched, and the device's and the kernel's.
const PAGE_BYTES: f64 = 11.0;
/// A bit in each of several sets, which may be filled for the whole table.
const UNTOUCHED_PAGE_BYTES: f64 = 0.25;
const BITMAP_PAGE_BYTES: f64 = 2.0;
const BUFFER_BYTES: f64 = 8.0;
/// A pinned buffer's descriptor, and its place in a stream and in a read.
const PIN_BYTES: f64 = 256.0;
const STEP_BYTES: f64 = 8.0;
const SCAN_BYTES: f64 = 16_384.0;
const FORESEEN_MISS_BYTES: f64 = 8.0;

/// One scan of a run, as one entry of the scenario gives it.
struct Scan<'a> {
    index: &'a IndexSpec,
    settings: &'a ScanSettings,
    /// In all its loops and queries.
    entries: f64,
    /// The sessions that run it, and the processes of each.
    sessions: f64,
    processes: f64,
    has_own_table: bool,
}

impl Scan<'_> {
    fn pages(&self) -> f64 {
        self.index.heap_pages() as f64 + self.index.leaves() as f64
    }

    fn bytes(&self, setup: &Setup) -> f64 {
        let (rows, processes) = (self.index.rows() as f64, self.sessions * self.processes);
        let leaf_entries = rows / self.index.leaves() as f64;
        // The layout's scratch space holds up to two more batches.
        let held_entries = rows.min(f64::from(self.settings.max_batches) * leaf_entries) + 2.0 * leaf_entries;
        let bitmap_bytes = if self.settings.kind == ScanKind::Bitmap { BITMAP_PAGE_BYTES * self.pages() } else { 0.0 };
        let pins = self.entries.max(rows).min(setup.postgres.max_pinned().into());
        processes * (SCAN_BYTES + STEP_BYTES * held_entries + PIN_BYTES * pins) + self.sessions * bitmap_bytes
    }

    /// Of one copy of its table.
    fn touched_pages(&self, setup: &Setup) -> f64 {
        let looked_at = self.entries + self.processes * f64::from(setup.postgres.max_pinned());
        let sharing = if self.has_own_table { 1.0 } else { self.sessions };
        self.pages().min(sharing * looked_at * f64::from(limits::REGION_PAGES))
    }
}

/// `joined` and `clients` have the index of each join and each client. `foresees` is for `clairvoyant`.
pub fn footprint(
    setup: &Setup,
    main: &IndexSpec,
    joined: &[&IndexSpec],
    clients: &[&IndexSpec],
    foresees: bool,
) -> u64 {
    let scan = |index, settings, consumer: &Consumer, sessions: u32, has_own_table| Scan {
        index,
        settings,
        entries: consumer.planned_rows(settings.entries_in_range(index.rows())) as f64,
        sessions: sessions.into(),
        processes: f64::from(1 + settings.parallel_workers),
        has_own_table,
    };
    let mut scans = vec![scan(main, &setup.scan, &setup.consumer, 1, true)];
    for (client, index) in setup.clients.iter().zip(clients) {
        scans.push(scan(index, &client.scan, &client.consumer, client.count, client.has_own_table));
    }
    let processes: f64 = scans.iter().map(|scan| scan.sessions * scan.processes).sum();
    for (join, index) in setup.joins.iter().zip(joined) {
        let inner = scan(index, &join.scan, &join.consumer, 1, join.has_own_table);
        scans.push(Scan { entries: join.expected.entries_read, processes: scans[0].processes, ..inner });
    }

    let (own, sharing): (Vec<&Scan>, Vec<&Scan>) = scans[1..].iter().partition(|scan| scan.has_own_table);
    let of_main: f64 = sharing.into_iter().chain([&scans[0]]).map(|scan| scan.touched_pages(setup)).sum();
    let of_others: f64 = own.iter().map(|scan| scan.sessions * scan.touched_pages(setup)).sum();
    let touched_pages = of_main.min(scans[0].pages()) + of_others;
    let tables = || own.iter().copied().chain([&scans[0]]);
    let foreseen_entries: f64 = scans.iter().map(|scan| scan.sessions * scan.entries).sum();
    let parts = [
        tables().map(|scan| scan.index.kept_bytes() as f64 + UNTOUCHED_PAGE_BYTES * scan.pages()).sum(),
        tables().map(|scan| scan.index.building_bytes() as f64).fold(0.0, f64::max),
        PAGE_BYTES * touched_pages,
        BUFFER_BYTES * touched_pages.min(setup.postgres.buffers() as f64),
        scans.iter().map(|scan| scan.bytes(setup)).sum(),
        if foresees { FORESEEN_MISS_BYTES * foreseen_entries } else { 0.0 },
        if processes > 1.0 { processes * scheduler::stack_bytes(processes as usize) as f64 } else { 0.0 },
    ];
    parts.iter().sum::<f64>() as u64
}
