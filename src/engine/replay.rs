//! Runs a bare list of blocks through the stream, as the probe does on a real server.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::backend::stream::{Context, Source, Stop, Stream, StreamOptions};
use super::config::Setup;
use super::executor;
use super::observe::Metrics;
use super::world::{StoredTable, World};
use crate::base::error::Result;
use crate::base::units::Block;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{Overrides, PolicyInstance, Rules, Version18};
use crate::workload::Cache;

pub struct BlockList {
    pub setup: Setup,
    pub max_pinned: u32,
    /// The backend's share of pins, where that is known to matter.
    pub pin_share: Option<u32>,
    pub blocks: Vec<Block>,
    pub resident: Vec<Block>,
    pub stop_after: Option<u64>,
}

/// What the stream did, call by call.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// Just before each call.
    pub distance: Vec<u32>,
    /// Blocks handed out by the callback just after each call.
    pub requested: Vec<u64>,
    pub reads: u64,
    pub blocks_read: u64,
    pub hits: u64,
}

struct ListSource<'a> {
    blocks: &'a [Block],
    given: usize,
    state: ScanState,
}

impl Source for ListSource<'_> {
    fn state(&self) -> &ScanState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut ScanState {
        &mut self.state
    }

    async fn next_block(
        &mut self,
        _: &mut Backend<'_>,
        _: &mut PolicyInstance,
        _: &StreamState,
    ) -> Result<Block, Stop> {
        let block = *self.blocks.get(self.given).ok_or(Stop::End)?;
        self.given += 1;
        Ok(block)
    }
}

pub fn replay(list: &BlockList) -> Result<Recording> {
    let cache = Cache::of_heap_pages(list.resident.iter().copied().collect());
    let heap_pages = list.blocks.iter().chain(&list.resident).max().map_or(0, |highest| u64::from(*highest) + 1);
    let world = RefCell::new(World::new(&list.setup, &[StoredTable { blocks: [heap_pages, 0, 0], cache: &cache }], 1));
    let probe = Box::pin(probe(list, Backend::new(0, 0, &list.setup, &world)));
    Ok(executor::run_all(&world, vec![probe])?.remove(0))
}

async fn probe<'a>(list: &'a BlockList, backend: Backend<'a>) -> Result<Recording> {
    let policy = PolicyInstance::new(Box::new(Version18), Rules::default(), Overrides::default());
    let source = ListSource { blocks: &list.blocks, given: 0, state: ScanState::default() };
    let mut cx = Context { backend, policy, source };
    let (postgres, pin_share) = (&list.setup.postgres, list.pin_share.unwrap_or(u32::MAX));
    let mut stream =
        Stream::new(postgres, StreamOptions { max_pinned: list.max_pinned, pin_share, ..StreamOptions::of(postgres) });
    stream.begin(&mut cx);
    let (mut distance, mut requested) = (Vec::new(), Vec::new());
    while list.stop_after != Some(distance.len() as u64) {
        let before = stream.shown_distance();
        let Some(buffer) = stream.next(&mut cx).await else { break };
        cx.backend.unpin(buffer);
        distance.push(before);
        requested.push(cx.source.given as u64);
    }
    stream.close(&mut cx).await;
    let report = cx.backend.finish().await?;
    let m = Metrics::new(&report.counters, &report.clock);
    Ok(Recording { distance, requested, reads: m.heap_reads, blocks_read: m.heap_blocks_read, hits: m.heap_hits })
}
