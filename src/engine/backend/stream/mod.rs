//! The read stream: it turns block numbers from a source into pinned buffers, in order, and reads ahead.
//!
//! ```text
//!   consumer <- | 10 | 11 | 12 | 42 | 60 | 61 | <- pending: 90 91 <- ungot block <- source
//!                 ^ a read       a hit ^ a read
//! ```
//!
//! A read is *open* from its start until the consumer reaches its first block, whether or not it is complete. This
//! file has the queue and the consumer's calls. `look_ahead` fills the queue, `start` and `finish` are the two ends of
//! one read, and `backward` is the proposal to combine descending blocks. Versions 18 and 19 differ only in their
//! policy's answers.

mod advice;
mod backward;
mod finish;
mod look_ahead;
mod start;

use std::collections::VecDeque;

use super::Backend;
use crate::base::units::{Block, Nanos};
use crate::engine::clock::Work;
use crate::engine::config::{IoMethod, Postgres};
use crate::engine::observe::Observation;
use crate::engine::world::buffers::{Buffer, Status};
use crate::policy::rules::OnReset;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{PolicyInstance, Read, View};
use advice::Advice;
use backward::DescendingRuns;

/// Why a source gives no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    /// The batch queue is full. The stream takes this for the end.
    Full,
    /// No more blocks come until the scan resumes the stream.
    Pause,
    /// No more blocks come until the stream's queue is empty.
    Yield,
}

/// The stream's callback, with the state of the scan behind it.
pub trait Source {
    fn state(&self) -> &ScanState;

    fn state_mut(&mut self) -> &mut ScanState;

    async fn next_block(
        &mut self,
        backend: &mut Backend<'_>,
        policy: &mut PolicyInstance,
        stream: &StreamState,
    ) -> Result<Block, Stop>;

    /// The stream has been emptied, so look-ahead begins again at the consumer.
    fn forget_look_ahead(&mut self) {}

    /// Has look-ahead left the consumer's current block out of the stream?
    fn take_skipped_switch(&mut self) -> bool {
        false
    }
}

/// What the stream works with.
pub struct Context<'a, S> {
    pub backend: Backend<'a>,
    pub policy: PolicyInstance,
    pub source: S,
}

impl<S: Source> Context<'_, S> {
    #[inline]
    pub fn ask<T>(&mut self, stream: &StreamState, question: impl FnOnce(&mut PolicyInstance, &View) -> T) -> T {
        question(&mut self.policy, &View { stream, scan: self.source.state(), host: &self.backend })
    }
}

#[derive(Clone, Copy)]
pub struct StreamOptions {
    pub max_pinned: u32,
    /// The pins that the backend may hold in all.
    pub pin_share: u32,
    /// The reads of one look-ahead are submitted together at its end.
    pub batch_mode: bool,
    /// A stream that carries data for each block has no fast path.
    pub has_fast_path: bool,
    /// The kernel is trusted to read ahead, so `sync` gives no advice.
    pub is_sequential: bool,
}

impl StreamOptions {
    /// The options of an index scan.
    pub fn of(postgres: &Postgres) -> Self {
        let (max_pinned, pin_share) = (postgres.max_pinned(), postgres.pin_share());
        Self { max_pinned, pin_share, batch_mode: false, has_fast_path: true, is_sequential: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadKind {
    /// Handed to the I/O method.
    Asynchronous,
    /// It shares a read that was running already.
    Attached,
    /// The backend has performed it, and took this long.
    Performed(Nanos),
    /// The backend will perform it when the consumer arrives, as under `io_method = sync`.
    Deferred,
}

#[derive(Clone, Copy)]
struct OpenRead {
    /// The number of blocks that entered the queue before it.
    position: u64,
    first: Block,
    blocks: u32,
    kind: ReadKind,
}

impl OpenRead {
    fn is_synchronous(&self) -> bool {
        matches!(self.kind, ReadKind::Performed(_) | ReadKind::Deferred)
    }

    fn describe(&self, waited: bool) -> Read {
        let (in_backend, attached) = (self.is_synchronous(), self.kind == ReadKind::Attached);
        Read { first_block: self.first, blocks: self.blocks, waited, in_backend, attached }
    }
}

pub struct Stream {
    pub state: StreamState,
    options: StreamOptions,
    queue: VecDeque<Buffer>,
    /// The number of blocks that have left the queue.
    front_position: u64,
    reads: VecDeque<OpenRead>,
    /// Pins on the first pending blocks, left over from a read that was cut short.
    forwarded: VecDeque<Buffer>,
    /// A block that was taken from the source and put back.
    ungot: Option<Block>,
    stop: Option<Stop>,
    /// The consumer's next call takes the fast path.
    enters_fast_path: bool,
    /// A reset is letting the open reads go.
    is_abandoning: bool,
    descending: DescendingRuns,
    advice: Option<Advice>,
}

impl Stream {
    pub fn new(postgres: &Postgres, options: StreamOptions) -> Self {
        let gives_advice = postgres.io_method == IoMethod::Sync
            && postgres.effective_io_concurrency > 0
            && !postgres.direct_io
            && !options.is_sequential;
        Self {
            state: StreamState { max_pinned: options.max_pinned, ..postgres.stream_state() },
            options,
            queue: VecDeque::new(),
            front_position: 0,
            reads: VecDeque::new(),
            forwarded: VecDeque::new(),
            ungot: None,
            stop: None,
            enters_fast_path: false,
            is_abandoning: false,
            descending: DescendingRuns::default(),
            advice: gives_advice.then(Advice::default),
        }
    }

    /// The distance as PostgreSQL would show it.
    pub fn shown_distance(&self) -> u32 {
        if self.state.stopped { 0 } else { self.state.distance }
    }

    /// The server counts a hit when it pins the block, and we when the block enters the queue.
    pub fn forwarded_hits(&self, backend: &Backend) -> u64 {
        self.forwarded.iter().filter(|buffer| backend.status(**buffer) == Status::Valid).count() as u64
    }

    pub fn begin(&mut self, cx: &mut Context<impl Source>) {
        cx.backend.work(Work::Prefetch, cx.backend.cpu.stream_setup);
        cx.backend.note(Observation::StreamCreated { max_pinned: self.state.max_pinned });
        self.advice = self.advice.take().map(|_| Advice::default());
        self.restart(cx);
        if let Some(distance) = cx.policy.rules.start_distance {
            self.state.distance = distance.min(self.state.max_pinned);
        }
    }

    fn restart(&mut self, cx: &mut Context<impl Source>) {
        self.set_stop(None);
        // `Block::MAX` keeps the first block from looking sequential.
        (self.state.distance, self.state.delivered, self.state.pending_first) = (1, 0, Block::MAX);
        self.state.sequential = false;
        self.update_distance(cx, |policy, view| policy.hooks.initial_distance(view));
    }

    fn set_stop(&mut self, stop: Option<Stop>) {
        (self.stop, self.state.stopped) = (stop, stop.is_some());
    }

    /// Lets the policy move the distance. A stopped stream keeps it for when it resumes.
    #[inline]
    fn update_distance(&mut self, cx: &mut Context<impl Source>, hook: impl FnOnce(&mut PolicyInstance, &View) -> u32) {
        let wanted = cx.ask(&self.state, |policy, view| hook(policy, view).min(policy.distance_ceiling(view)));
        if !self.state.stopped {
            self.state.distance = wanted.max(1);
        }
    }

    pub fn resume(&mut self) {
        if self.stop == Some(Stop::Pause) {
            self.set_stop(None);
        }
    }

    /// The consumer's call: the next pinned page, or `None` once the source has ended.
    pub fn next(&mut self, cx: &mut Context<'_, impl Source>) -> impl Future<Output = Option<Buffer>> {
        if self.state.queued == 0 && self.stop == Some(Stop::Yield) {
            self.set_stop(None);
        }
        cx.backend.note(Observation::Call { distance: self.shown_distance() });
        self.next_buffer(cx)
    }

    /// `read_stream_next_buffer`.
    async fn next_buffer(&mut self, cx: &mut Context<'_, impl Source>) -> Option<Buffer> {
        self.state.fast_path = std::mem::take(&mut self.enters_fast_path);
        if self.state.queued == 0 {
            Box::pin(self.look_ahead(cx)).await;
        }
        let queued = self.state.queued;
        if self.descending.begins_at(self.front_position) {
            Box::pin(self.reach_descending_run(cx)).await;
        } else if self.reads.front().is_some_and(|read| read.position == self.front_position) {
            self.finish_oldest_read(cx).await;
        }
        let (buffer, cpu) = (self.queue.pop_front()?, cx.backend.cpu);
        cx.backend.work(Work::Prefetch, if self.state.fast_path { cpu.fast_path_block } else { cpu.stream_block });
        self.front_position += 1;
        self.state.delivered += 1;
        if self.descending.hand_out() {
            self.state.queued = self.queue.len() as u32;
            self.look_ahead(cx).await;
        }
        // The fast path takes no sample on the call at which the source ends or pauses.
        if !std::mem::take(&mut self.state.fast_path) || self.state.queued > 0 {
            cx.backend.note(Observation::Delivered { queued });
        }
        let state = &self.state;
        self.enters_fast_path = (state.distance, state.queued, state.open, state.pending) == (1, 1, 0, 0)
            && !state.stopped
            && self.options.has_fast_path
            && cx.ask(state, |policy, view| policy.hooks.allow_fast_path(view));
        Some(buffer)
    }

    /// Empties the stream. It even starts the pending read, which nobody wants, and then waits for every open read or
    /// abandons it. Returns the number of calls that the stream made to itself.
    pub async fn close(&mut self, cx: &mut Context<'_, impl Source>) -> u64 {
        self.set_stop(Some(Stop::End));
        (self.ungot, self.enters_fast_path) = (None, false);
        self.is_abandoning = cx.policy.rules.on_reset == OnReset::Abandon;
        let mut calls = 1;
        while let Some(buffer) = self.next_buffer(cx).await {
            cx.backend.unpin(buffer);
            calls += 1;
        }
        assert!(self.reads.is_empty() && self.forwarded.is_empty(), "a closed stream still holds something");
        self.is_abandoning = false;
        calls
    }

    pub async fn reset(&mut self, cx: &mut Context<'_, impl Source>) {
        let calls = self.close(cx).await;
        cx.backend.note(Observation::Reset { calls });
        self.restart(cx);
    }
}
