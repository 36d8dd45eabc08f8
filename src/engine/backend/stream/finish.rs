//! The finish of one read, when the consumer reaches it.

use super::{Context, OpenRead, ReadKind, Source, Stop, Stream};
use crate::base::units::{Nanos, Relation};
use crate::engine::backend::Backend;
use crate::engine::clock::{Bottleneck, Limit, Wait};
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status};

impl Stream {
    /// `WaitReadBuffers`, or `AbandonReadBuffers`. The policy hears of the read either way.
    pub(super) async fn finish_oldest_read(&mut self, cx: &mut Context<'_, impl Source>) {
        let Some(read) = self.reads.pop_front() else { return };
        let (backend, mut waited) = (&mut cx.backend, read.is_synchronous());
        let began = backend.clock.now();
        backend.last_read_time = match read.kind {
            ReadKind::Performed(took) => took,
            _ if self.is_abandoning => Nanos::ZERO,
            ReadKind::Deferred => {
                self.read_deferred(backend, read).await;
                backend.clock.now() - began
            }
            ReadKind::Asynchronous | ReadKind::Attached => {
                let buffer = self.buffer_of(read, 0);
                if backend.status(buffer) != Status::Valid {
                    waited = backend.wait_for_buffer(buffer, |bottleneck| Wait::Heap(self.limit(bottleneck))).await;
                }
                if waited {
                    backend.note(Observation::Stall);
                    backend.note(Observation::IoTime(backend.clock.now() - began));
                }
                if read.kind == ReadKind::Attached {
                    backend.note(Observation::Hit(Relation::Heap));
                }
                backend.clock.now() - began
            }
        };
        self.advice.iter_mut().for_each(|advice| advice.note_finished(read.first));
        backend.note(Observation::ReadReached { waited });
        self.state.open -= 1;
        self.update_distance(cx, |policy, view| policy.hooks.on_read(view, read.describe(waited)));
    }

    fn buffer_of(&self, read: OpenRead, offset: u32) -> Buffer {
        self.queue[(read.position - self.front_position) as usize + offset as usize]
    }

    /// Blocks that have been read meanwhile are hits, and each stretch of the others is one read.
    async fn read_deferred(&self, backend: &mut Backend<'_>, read: OpenRead) {
        let mut done = 0;
        while done < read.blocks {
            let is_invalid = |offset: &u32| backend.status(self.buffer_of(read, *offset)) == Status::Invalid;
            let blocks = (done..read.blocks).take_while(is_invalid).count() as u32;
            if blocks > 0 {
                let extent = backend.extent(Relation::Heap, read.first + done, blocks);
                self.note_read_ahead(backend, read.position + u64::from(done), extent);
                backend.read_in_backend(extent).await;
            } else {
                let buffer = self.buffer_of(read, done);
                if backend.status(buffer) != Status::Valid {
                    Box::pin(backend.wait_for_other_read(buffer, Relation::Heap)).await;
                }
                backend.note(Observation::Hit(Relation::Heap));
            }
            done += blocks.max(1);
        }
    }

    /// What to blame for a wait. A queue below the stream comes first, since more look-ahead would not have helped.
    fn limit(&self, bottleneck: Option<Bottleneck>) -> Limit {
        let state = &self.state;
        match (bottleneck, self.stop) {
            (_, Some(Stop::End)) => Limit::Ending,
            (Some(Bottleneck::Device), _) => Limit::Device,
            (Some(Bottleneck::Workers), _) => Limit::Workers,
            (_, Some(_)) => Limit::Stopped,
            _ if state.open == state.max_ios => Limit::Slots,
            _ if state.queued + state.pending + state.io_combine_limit > state.max_pinned => Limit::Pins,
            _ => Limit::Distance,
        }
    }
}
