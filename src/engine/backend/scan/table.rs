//! Bitmap heap scans and sequential scans. Both go through the table a page at a time, with a stream from the start.

use std::collections::VecDeque;
use std::ops::Range;

use super::Scan;
use super::heap_access::HeapAccess;
use super::leaves::LeafWalk;
use crate::base::error::Result;
use crate::base::units::Block;
use crate::engine::backend::Backend;
use crate::engine::backend::session::Session;
use crate::engine::backend::stream::{Source, Stop, StreamOptions};
use crate::engine::backend::team::{HeapPage, Team};
use crate::engine::clock::Work;
use crate::engine::config::ScanKind;
use crate::engine::world::buffers::BufferRing;
use crate::policy::PolicyInstance;
use crate::policy::view::{ScanState, StreamState};
use crate::workload::Index;

/// A synchronized scan reports its position at every multiple of this.
const REPORT_INTERVAL: Block = 16;
/// A parallel sequential scan aims at this many chunks, of at most the second size.
const CHUNKS: u64 = 2048;
const MAX_CHUNK_BLOCKS: u64 = 8192;

pub struct TableScan<'a> {
    heap: HeapAccess<'a, PageSource<'a>>,
    rows_left_on_page: u64,
}

struct PageSource<'a> {
    index: &'a Index,
    team: &'a Team,
    is_bitmap: bool,
    /// A table of over a quarter of shared buffers is scanned through a ring, and in step with other scans of it.
    is_large: bool,
    state: ScanState,
    /// Pages that this process has claimed and the consumer has not reached. Work is never handed back.
    claimed: VecDeque<HeapPage>,
    /// How many of those the stream has been given.
    given: usize,
    rows_claimed: u64,
    horizon: u64,
    /// What is left of a sequential scan's chunk of positions, and the size of its chunks.
    chunk: Range<u64>,
    chunk_size: u64,
}

impl<'a> TableScan<'a> {
    pub fn new(session: &'a Session<'a>, team: &'a Team, mut backend: Backend<'a>) -> Self {
        let (postgres, is_bitmap) = (backend.postgres, session.scan.kind == ScanKind::Bitmap);
        let is_large = !is_bitmap && session.index.heap_pages > postgres.buffers() / 4;
        let mut options = StreamOptions::of(postgres);
        (options.batch_mode, options.has_fast_path, options.is_sequential) = (true, !is_bitmap, !is_bitmap);
        if is_large {
            options.max_pinned = options.max_pinned.min(postgres.ring_buffers());
            backend.buffer_ring = Some(BufferRing::new(postgres.ring_buffers()));
        }
        let source = PageSource {
            index: session.index,
            team,
            is_bitmap,
            is_large,
            state: ScanState { max_batches: session.scan.max_batches, is_table_scan: true, ..ScanState::default() },
            claimed: VecDeque::new(),
            given: 0,
            rows_claimed: 0,
            horizon: u64::MAX,
            chunk: 0..0,
            chunk_size: 1,
        };
        Self { heap: HeapAccess::new(backend, (session.make_policy)(), source, options), rows_left_on_page: 0 }
    }

    /// Reads the whole key range before any heap page.
    async fn build_bitmap(&mut self) -> Result<()> {
        let (backend, PageSource { index, team, .. }) = (&mut self.heap.cx.backend, &self.heap.cx.source);
        let (walk, mut pages, mut steps) = (LeafWalk { index, team }, team.bitmap.take(), Vec::new());
        pages.clear();
        let mut distinct = 0;
        while let Some(batch) = walk.read_next(backend, &self.heap.cx.policy.rules).await {
            backend.check()?;
            backend.work(Work::Leaves, backend.cpu.per_leaf);
            index.steps(walk.entries_of(batch), &mut steps);
            pages.extend(steps.iter().map(|step| HeapPage { block: step.block, rows: step.entries.into() }));
            // Merging now and then keeps the list near the number of pages, however many entries there are.
            if pages.len() > 2 * distinct + (1 << 16) {
                distinct = merge_repeats(&mut pages);
            }
        }
        backend.work(Work::Leaves, backend.cpu.bitmap_page * merge_repeats(&mut pages) as u64);
        team.bitmap.replace(pages);
        Ok(())
    }
}

/// Sorts the pages and joins those of one block. Returns how many are left.
fn merge_repeats(pages: &mut Vec<HeapPage>) -> usize {
    pages.sort_unstable_by_key(|page| page.block);
    pages.dedup_by(|later, kept| {
        kept.rows += if later.block == kept.block { later.rows } else { 0 };
        later.block == kept.block
    });
    pages.len()
}

impl<'a> Scan<'a> for TableScan<'a> {
    fn backend(&mut self) -> &mut Backend<'a> {
        &mut self.heap.cx.backend
    }

    fn into_backend(self) -> Backend<'a> {
        self.heap.cx.backend
    }

    fn replace_policy(&mut self, policy: PolicyInstance) {
        self.heap.replace_policy(policy);
    }

    async fn begin(&mut self) -> Result<()> {
        self.heap.release();
        self.heap.interrupt().await;
        let source = &mut self.heap.cx.source;
        let (team, is_bitmap, is_large) = (source.team, source.is_bitmap, source.is_large);
        source.claimed.clear();
        source.state.restart();
        (self.rows_left_on_page, source.rows_claimed, source.chunk) = (0, 0, 0..0);
        if team.is_parallel() {
            source.chunk_size = (source.index.heap_pages / CHUNKS).next_power_of_two().min(MAX_CHUNK_BLOCKS);
        }
        // The first process to arrive sets the scan up, while the others sleep.
        self.backend().seize(team).await;
        if team.cursor.get().is_none() {
            if is_bitmap {
                self.build_bitmap().await?;
            }
            let backend = self.backend();
            team.first_block.set(if is_large { backend.world().scan_positions[usize::from(backend.table)] } else { 0 });
            team.cursor.set(Some(0));
        }
        self.backend().release(team).await;
        self.heap.consider_starting();
        Ok(())
    }

    fn set_horizon(&mut self, row: u64) {
        self.heap.cx.source.horizon = row;
    }

    async fn fetch(&mut self) -> Option<u64> {
        if self.rows_left_on_page == 0 {
            let (backend, source) = (&self.heap.cx.backend, &mut self.heap.cx.source);
            let page = source.claimed.front().copied().or_else(|| source.claim(backend))?;
            self.heap.switch_to(page.block).await;
            let source = &mut self.heap.cx.source;
            source.claimed.pop_front();
            source.given = source.given.saturating_sub(1);
            self.rows_left_on_page = page.rows;
        }
        Some(self.rows_left_on_page)
    }

    fn advance(&mut self, rows: u64) {
        self.rows_left_on_page -= rows;
        self.heap.cx.source.state.entries += rows;
    }

    async fn restore(&mut self, _: u64) {
        unreachable!("only an index scan is given a mark")
    }

    async fn end(&mut self) {
        self.heap.end().await;
    }
}

impl PageSource<'_> {
    fn claim(&mut self, backend: &Backend) -> Option<HeapPage> {
        let page = if self.is_bitmap { self.next_of_bitmap() } else { self.next_of_table(backend) }?;
        self.claimed.push_back(page);
        self.rows_claimed += page.rows;
        Some(page)
    }

    fn take_positions(&self, count: u64) -> u64 {
        let first = self.team.cursor.get().unwrap_or(0);
        self.team.cursor.set(Some(first + count));
        first
    }

    fn next_of_bitmap(&self) -> Option<HeapPage> {
        self.team.bitmap.borrow().get(self.take_positions(1) as usize).copied()
    }

    fn next_of_table(&mut self, backend: &Backend) -> Option<HeapPage> {
        let pages = self.index.heap_pages;
        if self.chunk.is_empty() {
            // Chunks shrink near the end, so that the processes finish together.
            if self.chunk_size > 1 && self.chunk.end.saturating_sub(1) + 64 * self.chunk_size > pages {
                self.chunk_size /= 2;
            }
            let first = self.take_positions(self.chunk_size);
            self.chunk = first..first + self.chunk_size;
        }
        let position = self.chunk.next()?;
        // A scan that has gone all the way round reports where it began.
        let block = ((u64::from(self.team.first_block.get()) + position.min(pages)) % pages) as Block;
        if self.is_large && position <= pages && block.is_multiple_of(REPORT_INTERVAL) {
            backend.world().scan_positions[usize::from(backend.table)] = block;
        }
        (position < pages).then(|| HeapPage { block, rows: self.index.rows_on_page(block) })
    }
}

impl Source for PageSource<'_> {
    fn state(&self) -> &ScanState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut ScanState {
        &mut self.state
    }

    async fn next_block(
        &mut self,
        backend: &mut Backend<'_>,
        _: &mut PolicyInstance,
        _: &StreamState,
    ) -> Result<Block, Stop> {
        let page = match self.claimed.get(self.given) {
            Some(page) => *page,
            None if self.rows_claimed >= self.horizon => return Err(Stop::End),
            None => self.claim(backend).ok_or(Stop::End)?,
        };
        self.given += 1;
        Ok(page.block)
    }

    fn forget_look_ahead(&mut self) {
        self.given = 0;
    }
}
