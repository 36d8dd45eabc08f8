//! Our own read stream.
//!
//! ```text
//!   consumer <- | 10 | 11 | 12 | 42 | 60 | 61 | <- pending: 90 91 <- buffered block <- source
//!                 ^ a read       a hit ^ a read
//! ```
//!
//! It follows the server's `read_stream.c`, and a variable or function here has the name that it has there, without
//! the prefix `read_stream_`. Wherever the server has a heuristic, this stream asks its policy.
//!
//! This file has the queue and the consumer's calls. `look_ahead` fills the queue, and `reads` has the two ends of one
//! read. `invariants` says what holds between calls, and `backward` is the proposal to combine descending blocks.

mod advice;
mod backward;
mod invariants;
mod look_ahead;
mod reads;

use super::{Context, Next, ReadStream, Source, Stop, StreamOptions};

use crate::base::ring::Ring;
use crate::base::units::Block;
use crate::engine::backend::Halt;
use crate::engine::buffer_manager::ReadOperation;
use crate::engine::config::{IoMethod, Postgres};
use crate::engine::observe::Observation;
use crate::engine::world::buffers::Buffer;
use crate::policy::rules::OnReset;
use crate::policy::view::StreamState;
use crate::policy::{PolicyInstance, View};
use advice::Advice;
use backward::DescendingRuns;

/// A read that has been started, and that the consumer has not reached.
#[derive(Clone, Copy)]
struct InProgressIo {
    /// Its first block's position in the queue.
    buffer_index: usize,
    operation: ReadOperation,
    /// It was started with `READ_BUFFERS_SYNCHRONOUSLY`.
    counts_as_wait: bool,
}

pub struct Stream {
    state: StreamState,
    options: StreamOptions,
    /// The queue. Its front is the server's `oldest_buffer_index`, and its end is `next_buffer_index`.
    buffers: Ring<Buffer>,
    ios: Ring<InProgressIo>,
    /// Pins on the first pending blocks, left over from a read that was cut short.
    forwarded_buffers: Vec<Buffer>,
    /// A block that was taken from the source and put back.
    buffered_blocknum: Option<Block>,
    stop: Option<Stop>,
    /// The consumer's next call takes the fast path.
    enters_fast_path: bool,
    /// A reset is letting the open reads go.
    is_abandoning: bool,
    /// `effective_io_concurrency` is 0, so the backend performs every read.
    is_synchronous: bool,
    descending: DescendingRuns,
    advice: Option<Advice>,
}

impl Stream {
    pub fn new(postgres: &Postgres, options: StreamOptions) -> Self {
        let is_synchronous = postgres.effective_io_concurrency == 0;
        let gives_advice =
            postgres.io_method == IoMethod::Sync && !is_synchronous && !postgres.direct_io && !options.is_sequential;
        Self {
            state: StreamState { max_pinned_buffers: options.max_pinned, ..postgres.stream_state() },
            options,
            buffers: Ring::default(),
            ios: Ring::default(),
            forwarded_buffers: Vec::new(),
            buffered_blocknum: None,
            stop: None,
            enters_fast_path: false,
            is_abandoning: false,
            is_synchronous,
            descending: DescendingRuns::default(),
            advice: gives_advice.then(Advice::default),
        }
    }

    /// The distance as PostgreSQL would show it.
    pub fn shown_distance(&self) -> u32 {
        if self.state.stopped { 0 } else { self.state.readahead_distance }
    }

    fn restart(&mut self, cx: &mut Context<impl Source>) {
        self.set_stop(None);
        self.state.readahead_distance = 1;
        self.state.delivered = 0;
        // This keeps the first block from looking sequential.
        self.state.pending_read_blocknum = Block::MAX;
        self.state.sequential = false;
        self.update_distance(cx, |policy, view| policy.hooks.initial_distance(view));
    }

    fn set_stop(&mut self, stop: Option<Stop>) {
        self.stop = stop;
        self.state.stopped = stop.is_some();
    }

    /// Lets the policy move the distance. A stopped stream keeps it for when it resumes.
    #[inline(always)]
    fn update_distance(&mut self, cx: &mut Context<impl Source>, hook: impl FnOnce(&mut PolicyInstance, &View) -> u32) {
        let wanted = cx.ask(&self.state, |policy, view| hook(policy, view).min(policy.distance_ceiling(view)));
        if !self.state.stopped {
            self.state.readahead_distance = wanted.max(1);
        }
    }

    /// The server's fast path is a copy of the rest of this function. Here it is only a flag, which changes the cost,
    /// the advice and what the policy answers.
    #[inline(always)]
    fn next_buffer(&mut self, cx: &mut Context<impl Source>) -> Result<Option<Buffer>, Halt> {
        let on_fast_path = std::mem::take(&mut self.enters_fast_path);
        self.state.fast_path = on_fast_path;

        // Nothing is queued at the first call, and after a pause or a reset.
        if self.state.pinned_buffers == 0 {
            self.look_ahead(cx)?;
        }
        let queued = self.state.pinned_buffers;

        // Do we have to wait for the oldest block?
        if self.descending.begins_at(self.buffers.front_position()) {
            self.reach_descending_run(cx)?;
        } else if self.ios.front().is_some_and(|read| read.buffer_index == self.buffers.front_position()) {
            self.finish_oldest_read(cx)?;
        }

        let Some(buffer) = self.buffers.pop_front() else {
            debug_assert!(self.state.stopped, "look-ahead must give the consumer a block, unless the source has none");
            return Ok(None);
        };
        self.state.delivered += 1;

        // Prepare for the next call.
        if self.descending.hand_out() {
            self.state.pinned_buffers = self.buffers.len() as u32;
            self.look_ahead(cx)?;
        }

        cx.charge_for_block(on_fast_path && self.state.pinned_buffers > 0);
        // The fast path takes no sample on the call at which the source ends or pauses.
        if !on_fast_path || self.state.pinned_buffers > 0 {
            cx.note(Observation::Delivered { queued });
        }
        self.state.fast_path = false;
        self.check_invariants(cx);
        self.enters_fast_path = self.can_take_fast_path(cx);
        Ok(Some(buffer))
    }

    #[inline(always)]
    fn can_take_fast_path(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        state.ios_in_progress == 0
            && state.pinned_buffers == 1
            && state.readahead_distance == 1
            && state.pending_read_nblocks == 0
            && !state.stopped
            && !self.options.has_per_buffer_data
            && cx.ask(state, |policy, view| policy.hooks.allow_fast_path(view))
    }

    /// Empties the stream. It even starts the pending read, which nobody wants, and then waits for every open read or
    /// abandons it. Returns the number of calls that the stream made to itself.
    fn drain(&mut self, cx: &mut Context<impl Source>) -> Result<u64, Halt> {
        self.set_stop(Some(Stop::End));
        self.buffered_blocknum = None;
        self.enters_fast_path = false;
        self.is_abandoning = cx.rules().on_reset == OnReset::Abandon;
        let mut calls = 1;
        while let Some(buffer) = self.next_buffer(cx)? {
            cx.buffer_manager().release_buffer(buffer);
            calls += 1;
        }
        assert!(self.ios.is_empty(), "a drained stream has a read that nobody will finish");
        assert!(self.forwarded_buffers.is_empty(), "a drained stream has a pin that nobody will release");
        debug_assert_eq!(self.state.pending_read_nblocks, 0, "the next scan would get a block of this one");
        self.is_abandoning = false;
        Ok(calls)
    }
}

impl ReadStream for Stream {
    const IS_OPAQUE: bool = false;

    fn state(&self) -> &StreamState {
        &self.state
    }

    fn begin(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        cx.charge(|cpu| cpu.stream_setup);
        cx.note(Observation::StreamCreated { max_pinned: self.state.max_pinned_buffers });
        if let Some(advice) = &mut self.advice {
            *advice = Advice::default();
        }
        self.restart(cx);
        if self.options.is_full {
            let full_read = self.state.io_combine_limit.min(self.state.max_pinned_buffers);
            self.update_distance(cx, |policy, view| {
                policy.hooks.base_combine_distance().into_iter().for_each(|distance| *distance = full_read);
                view.distance().max(full_read)
            });
        }
        if let Some(distance) = cx.rules().start_distance {
            self.state.readahead_distance = distance.min(self.state.max_pinned_buffers);
        }
        Ok(())
    }

    #[inline(always)]
    fn next(&mut self, cx: &mut Context<impl Source>) -> Result<Option<Buffer>, Halt> {
        if self.state.pinned_buffers == 0 && self.stop == Some(Stop::Yield) {
            self.set_stop(None);
        }
        cx.note(Observation::Call { distance: self.shown_distance() });
        self.next_buffer(cx)
    }

    fn resume(&mut self, _: &mut Context<impl Source>) -> Result<(), Halt> {
        if self.stop == Some(Stop::Pause) {
            self.set_stop(None);
        }
        Ok(())
    }

    fn explain(&mut self, _: &mut Context<impl Source>) -> &[Buffer] {
        &self.forwarded_buffers
    }

    fn reset(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        let calls = self.drain(cx)?;
        cx.note(Observation::Reset { calls });
        self.restart(cx);
        Ok(())
    }

    fn end(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        self.drain(cx).map(drop)
    }
}
