//! How any scan gets its heap pages: by plain reads until the policy wants a stream, and then through that.

use crate::base::units::{Block, Relation};
use crate::engine::backend::Backend;
use crate::engine::backend::stream::{Context, Source, Stream, StreamOptions};
use crate::engine::clock::Work;
use crate::engine::world::buffers::Buffer;
use crate::policy::PolicyInstance;

/// The pages that stay in a core's own cache, which is taken to be direct-mapped and of 512 kB.
const WARM_PAGES: usize = 64;

pub struct HeapAccess<'a, S> {
    pub cx: Context<'a, S>,
    pub stream: Stream,
    has_stream: bool,
    /// The heap block that the scan holds pinned.
    current: Option<(Block, Buffer)>,
    warm_pages: [Block; WARM_PAGES],
}

impl<'a, S: Source> HeapAccess<'a, S> {
    pub fn new(backend: Backend<'a>, policy: PolicyInstance, source: S, options: StreamOptions) -> Self {
        let stream = Stream::new(backend.postgres, options);
        Self {
            cx: Context { backend, policy, source },
            stream,
            has_stream: false,
            current: None,
            warm_pages: [Block::MAX; WARM_PAGES],
        }
    }

    pub fn replace_policy(&mut self, policy: PolicyInstance) {
        self.cx.policy = policy;
        self.cx.source.state_mut().drops = 0;
    }

    pub fn holds(&self, block: Block) -> bool {
        self.current.is_some_and(|(held, _)| held == block)
    }

    /// Releases the scan's heap page and pins the next one. This is a block switch.
    pub async fn switch_to(&mut self, block: Block) {
        let state = self.cx.source.state_mut();
        (state.switches, state.block) = (state.switches + 1, block);
        // Other backends must not see the page unpinned before the rows on it are done.
        self.cx.backend.catch_up().await;
        self.release();
        if !self.has_stream {
            self.consider_starting();
        } else if self.cx.ask(&self.stream.state, PolicyInstance::should_drop) {
            self.cx.source.state_mut().drops += 1;
            self.drop_stream().await;
        }
        let stream = &self.stream.state;
        let (ahead, distance) = match self.has_stream {
            true => ((stream.queued + stream.pending).max(1), (!stream.stopped).then_some(stream.distance)),
            false => (0, Some(0)),
        };
        self.cx.backend.note_switch(block, ahead, distance);
        let buffer = if self.has_stream && !self.cx.source.take_skipped_switch() {
            self.stream.next(&mut self.cx).await.expect("the source gives the stream every block that the scan wants")
        } else {
            self.read_plainly(block).await
        };
        let buffers = &mut self.cx.backend.world().buffers;
        assert_eq!(buffers.tag(buffer).block, block, "the stream is out of step with the scan");
        buffers.note_use(buffer);
        if std::mem::replace(&mut self.warm_pages[block as usize % WARM_PAGES], block) != block {
            self.cx.backend.work(Work::Buffers, self.cx.backend.cpu.cold_page);
        }
        self.cx.source.state_mut().run_switches += 1;
        self.current = Some((block, buffer));
    }

    async fn read_plainly(&mut self, block: Block) -> Buffer {
        let (buffer, missed) = self.cx.backend.read_buffer(Relation::Heap, block).await;
        if missed {
            self.cx.source.state_mut().misses += 1;
            self.cx.ask(&self.stream.state, |policy, view| policy.hooks.on_plain_read(view));
        }
        buffer
    }

    pub fn release(&mut self) {
        if let Some((_, buffer)) = self.current.take() {
            self.cx.backend.unpin(buffer);
        }
    }

    pub fn consider_starting(&mut self) {
        if !self.has_stream && self.cx.ask(&self.stream.state, PolicyInstance::should_start) {
            self.has_stream = true;
            self.stream.begin(&mut self.cx);
        }
    }

    /// Resets the stream for a rescan or a restore.
    pub async fn interrupt(&mut self) {
        if let Some(log) = &mut self.cx.backend.access_log {
            log.note_interruption();
        }
        self.reset_stream().await;
    }

    pub async fn reset_stream(&mut self) {
        if self.has_stream {
            Box::pin(self.stream.reset(&mut self.cx)).await;
            self.cx.source.forget_look_ahead();
        }
    }

    async fn drop_stream(&mut self) {
        if std::mem::take(&mut self.has_stream) {
            Box::pin(self.stream.close(&mut self.cx)).await;
            self.cx.source.forget_look_ahead();
        }
    }

    /// EXPLAIN prints its plan before the scan is ended, so it does not see what the closing reset does.
    pub async fn end(&mut self) {
        self.cx.backend.catch_up().await;
        self.release();
        let printed = self.cx.backend.counters.before_closing(self.stream.forwarded_hits(&self.cx.backend));
        self.drop_stream().await;
        self.cx.backend.counters.after_closing(printed);
    }
}
