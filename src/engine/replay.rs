//! Runs a bare list of blocks through the stream, as the probe does on a real server.

use serde::{Deserialize, Serialize};

use super::backend::{Backend, Halt, scheduler};
use super::buffer_manager::OpenTable;
use super::config::Setup;
use super::observe::Metrics;
use super::stream::{Context, Next, ReadStream, ScanDescriptor, Source, Stop, Stream, StreamOptions};
use super::world::{StoredTable, World};
use crate::base::error::Result;
use crate::base::units::Block;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{Overrides, PolicyInstance, Rules, Version18};
use crate::workload::Cache;

#[derive(Clone)]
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

struct ListSource {
    blocks: Vec<Block>,
    given: usize,
}

impl Source for ListSource {
    fn next_block(&mut self, _: &mut Backend, _: &mut ScanDescriptor, _: &StreamState) -> Result<Next, Halt> {
        let Some(block) = self.blocks.get(self.given) else { return Ok(Next::Stop(Stop::End)) };
        self.given += 1;
        Ok(Next::Block(*block))
    }
}

pub fn replay(list: &BlockList) -> Result<Recording> {
    let cache = Cache::of_heap_pages(list.resident.iter().copied().collect());
    let heap_pages = list.blocks.iter().chain(&list.resident).max().map_or(0, |highest| u64::from(*highest) + 1);
    let world = World::new(&list.setup, &[StoredTable::of_heap(heap_pages, cache)], 1, 1);
    let owned = list.clone();
    let finished = scheduler::run(&list.setup, world, vec![Box::new(|backend| probe(owned, backend))])?;
    Ok(finished.and_then(|(_, mut recordings)| recordings.pop()).expect("a replay has no deadline"))
}

fn probe(list: BlockList, backend: &mut Backend) -> Result<Recording, Halt> {
    let policy = PolicyInstance::new(Box::new(Version18), Rules::default(), Overrides::default());
    let mut scan = ScanDescriptor { table: OpenTable::default(), policy, state: ScanState::default() };
    let mut source = ListSource { blocks: list.blocks, given: 0 };
    let (postgres, pin_limit) = (&list.setup.postgres, list.pin_share.unwrap_or(u32::MAX));
    let options = StreamOptions { max_pinned: list.max_pinned, pin_limit, ..StreamOptions::of(postgres) };
    let mut stream = Stream::new(postgres, options);
    stream.begin(&mut Context::new(backend, &mut scan, &mut source))?;
    let (mut distance, mut requested) = (Vec::new(), Vec::new());
    while list.stop_after != Some(distance.len() as u64) {
        let before = stream.shown_distance();
        let Some(buffer) = stream.next(&mut Context::new(backend, &mut scan, &mut source))? else { break };
        scan.buffer_manager(backend).release_buffer(buffer);
        distance.push(before);
        requested.push(source.given as u64);
    }
    stream.end(&mut Context::new(backend, &mut scan, &mut source))?;
    let times = backend.finish(&mut scan.table.counters)?;
    let m = Metrics::new(&scan.table.counters, &times, backend.now(), backend.now());
    Ok(Recording { distance, requested, reads: m.heap_reads, blocks_read: m.heap_blocks_read, hits: m.heap_hits })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recording(blocks: impl Iterator<Item = Block>, resident: Vec<Block>) -> Recording {
        let (setup, blocks) = (Setup::default(), blocks.collect());
        replay(&BlockList { setup, max_pinned: 8, pin_share: None, blocks, resident, stop_after: Some(6) }).unwrap()
    }

    #[test]
    fn the_stream_doubles_up_to_its_pins_and_combines_neighbours() {
        let scattered = recording((0..50).map(|n| 2 * n), Vec::new());
        assert_eq!(scattered.distance, [1, 2, 4, 8, 8, 8]);
        assert_eq!(scattered.reads, scattered.blocks_read);
        let sequential = recording(0..50, Vec::new());
        assert!(2 * sequential.reads < sequential.blocks_read);
    }

    #[test]
    fn a_cached_table_keeps_the_stream_one_block_ahead() {
        let cached = recording(0..50, (0..50).collect());
        assert_eq!((cached.distance, cached.requested, cached.reads), (vec![1; 6], vec![2, 3, 4, 5, 6, 7], 0));
    }
}
