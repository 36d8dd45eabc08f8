//! Runs a bare list of blocks through the stream, as the probe does on a real server.

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::config::Setup;
use super::stream::{Context, Source, Stop, Stream};
use crate::base::units::Block;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{Code, Decider, Overrides, Rules};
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

    fn next_block(&mut self, _: &mut Backend, _: &mut Decider, _: &StreamState) -> Result<Block, Stop> {
        let block = *self.blocks.get(self.given).ok_or(Stop::End)?;
        self.given += 1;
        Ok(block)
    }
}

pub fn replay(list: &BlockList) -> Recording {
    let cache = Cache::of_heap_pages(list.resident.iter().copied().collect());
    let heap_pages = list.blocks.iter().chain(&list.resident).max().map_or(0, |highest| u64::from(*highest) + 1);
    let rules = Rules::default();
    let mut backend = Backend::over(&list.setup, &cache, [heap_pages, 0], &rules);
    let mut decider = Decider::new(Code::default(), rules, Overrides::default());
    let mut source = ListSource { blocks: &list.blocks, given: 0, state: ScanState::default() };
    let cx = &mut Context { backend: &mut backend, decider: &mut decider, source: &mut source };
    let mut stream = Stream::with_pins(&list.setup.postgres, list.max_pinned, list.pin_share.unwrap_or(u32::MAX));
    stream.begin(cx);
    let (mut distance, mut requested) = (Vec::new(), Vec::new());
    while list.stop_after != Some(distance.len() as u64) {
        let before = stream.shown_distance();
        let Some(page) = stream.next(cx) else { break };
        cx.backend.buffers.unpin(page);
        distance.push(before);
        requested.push(cx.source.given as u64);
    }
    stream.close(cx);
    let metrics = backend.finish().metrics;
    Recording {
        distance,
        requested,
        reads: metrics.heap_reads,
        blocks_read: metrics.heap_blocks_read,
        hits: metrics.heap_hits,
    }
}
