//! The read stream: it turns block numbers from a source into pinned buffers, in order, and reads ahead.
//!
//! ```text
//!   consumer <- | 10 | 11 | 12 | 42 | 60 | 61 | <- pending: 90 91 <- held <- source
//!                 ^ a read       a hit ^ a read
//! ```
//!
//! A read is *open* from its start until the consumer reaches its first block, whether or not it is complete. This
//! file has the queue and the look-ahead loop; `reads` has the start and finish of one read. Versions 18 and 19 both
//! run on it, and differ only in their policy's answers.

mod advice;
mod reads;

use super::backend::Backend;
use super::buffers::Page;
use super::clock::Work;
use super::config::{IoMethod, Postgres};
use super::observe::Event;
use super::ring::Ring;
use crate::base::units::Block;
use crate::policy::view::{ScanState, StreamState};
use crate::policy::{Decider, Policy, View};
use advice::Advice;
use reads::OpenRead;

/// Why a source gives no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    /// An end, as far as the stream knows, but only because the batch queue is full.
    Full,
    /// Until the scan resumes the stream.
    Pause,
    /// Until the stream's queue is empty.
    Yield,
}

/// The stream's callback.
pub trait Source {
    fn state(&self) -> &ScanState;
    fn next_block(&mut self, backend: &mut Backend, decider: &mut Decider, stream: &StreamState)
    -> Result<Block, Stop>;
}

/// What the stream works with.
pub struct Context<'c, 'a, S> {
    pub backend: &'c mut Backend<'a>,
    pub decider: &'c mut Decider,
    pub source: &'c mut S,
}

impl<S: Source> Context<'_, '_, S> {
    #[inline(always)]
    pub fn ask<T>(&mut self, stream: &StreamState, question: impl FnOnce(&mut Decider, &View) -> T) -> T {
        question(self.decider, &View { stream, scan: self.source.state(), senses: self.backend })
    }
}

#[derive(Clone, Copy, Default)]
struct Queued {
    page: Page,
    /// The first block of an open read.
    opens_read: bool,
}

pub struct Stream {
    pub state: StreamState,
    queue: Ring<Queued>,
    reads: Ring<OpenRead>,
    /// A block that was taken from the source and put back.
    held: Option<Block>,
    stop: Option<Stop>,
    pin_share: u32,
    /// `io_method = sync`, which reads when the consumer arrives.
    defers_reads: bool,
    /// `effective_io_concurrency = 0`.
    never_asynchronous: bool,
    advice: Option<Advice>,
}

impl Stream {
    pub fn new(postgres: &Postgres) -> Self {
        Self::with_pins(postgres, postgres.max_pinned(), postgres.pin_share())
    }

    pub fn with_pins(postgres: &Postgres, max_pinned: u32, pin_share: u32) -> Self {
        let defers_reads = postgres.io_method == IoMethod::Sync;
        let never_asynchronous = postgres.effective_io_concurrency == 0;
        Self {
            state: StreamState { max_pinned, ..postgres.stream_state() },
            queue: Ring::new(max_pinned as usize, Queued::default()),
            reads: Ring::new(postgres.max_ios() as usize, OpenRead::default()),
            held: None,
            stop: None,
            pin_share,
            defers_reads,
            never_asynchronous,
            advice: (defers_reads && !never_asynchronous && !postgres.direct_io).then(Advice::default),
        }
    }

    /// The distance as PostgreSQL would show it.
    #[inline]
    pub fn shown_distance(&self) -> u32 {
        if self.state.stopped { 0 } else { self.state.distance }
    }

    pub fn begin(&mut self, cx: &mut Context<impl Source>) {
        cx.backend.clock.work(Work::Prefetch, cx.backend.cpu.stream_setup);
        cx.backend.note(Event::StreamCreated { max_pinned: self.state.max_pinned });
        self.advice = self.advice.take().map(|_| Advice::default());
        self.restart(cx);
        if let Some(distance) = cx.decider.rules.start_distance {
            self.state.distance = distance.min(self.state.max_pinned);
        }
    }

    fn restart(&mut self, cx: &mut Context<impl Source>) {
        self.set_stop(None);
        // No block follows the one before the first.
        (self.state.distance, self.state.delivered, self.state.pending_first) = (1, 0, Block::MAX);
        self.state.sequential = false;
        self.steer(cx, |decider, view| decider.policy.initial_distance(view));
    }

    #[inline]
    fn set_stop(&mut self, stop: Option<Stop>) {
        (self.stop, self.state.stopped) = (stop, stop.is_some());
    }

    /// Lets the policy move the distance. A stopped stream keeps it for when it resumes.
    #[inline(always)]
    fn steer(&mut self, cx: &mut Context<impl Source>, answer: impl FnOnce(&mut Decider, &View) -> u32) {
        let wanted = cx.ask(&self.state, |decider, view| answer(decider, view).min(decider.distance_ceiling(view)));
        if !self.state.stopped {
            self.state.distance = wanted.max(1);
        }
    }

    #[inline]
    pub fn resume(&mut self) {
        if self.stop == Some(Stop::Pause) {
            self.set_stop(None);
        }
    }

    /// The next pinned page, or `None` once the source has ended.
    #[inline]
    pub fn next(&mut self, cx: &mut Context<impl Source>) -> Option<Page> {
        if self.state.queued == 0 && self.stop == Some(Stop::Yield) {
            self.set_stop(None);
        }
        cx.backend.note(Event::Call { distance: self.shown_distance() });
        if self.state.queued == 0 {
            self.look_ahead_from_empty(cx);
        } else {
            let state = &self.state;
            self.state.fast_path = (state.distance, state.queued, state.open, state.pending) == (1, 1, 0, 0)
                && !state.stopped
                && cx.ask(state, |decider, view| decider.policy.allow_fast_path(view));
        }
        let page = self.take_front(cx)?;
        self.look_ahead(cx);
        self.state.fast_path = false;
        Some(page)
    }

    /// Keeps a second copy of the loop out of the consumer's usual way.
    #[inline(never)]
    fn look_ahead_from_empty(&mut self, cx: &mut Context<impl Source>) {
        self.look_ahead(cx);
    }

    #[inline(always)]
    fn take_front(&mut self, cx: &mut Context<impl Source>) -> Option<Page> {
        let front = self.queue.front()?;
        if front.opens_read {
            self.finish_read(cx);
        }
        let cpu = cx.backend.cpu;
        cx.backend
            .clock
            .work(Work::Prefetch, if self.state.fast_path { cpu.fast_path_block } else { cpu.stream_block });
        cx.backend.note(Event::Delivered { queued: self.state.queued });
        self.queue.drop_front();
        self.state.queued -= 1;
        self.state.delivered += 1;
        Some(front.page)
    }

    /// Waits for every open read, and even starts and waits for the pending one, which nobody wants. Returns the
    /// number of calls that the stream made to itself.
    pub fn close(&mut self, cx: &mut Context<impl Source>) -> u64 {
        self.set_stop(Some(Stop::End));
        self.held = None;
        let mut calls = 1;
        loop {
            self.look_ahead_from_empty(cx);
            let Some(page) = self.take_front(cx) else { return calls };
            cx.backend.buffers.unpin(page);
            calls += 1;
        }
    }

    pub fn reset(&mut self, cx: &mut Context<impl Source>) {
        let calls = self.close(cx);
        cx.backend.note(Event::Reset { calls });
        self.restart(cx);
    }

    #[inline(always)]
    fn look_ahead(&mut self, cx: &mut Context<impl Source>) {
        while self.wants_block(cx) {
            if self.should_send(cx) {
                if self.start_read(cx) {
                    continue;
                }
                return;
            }
            cx.backend.note(Event::BlockRequested { distance: self.state.distance });
            let block = match self.held.take() {
                Some(block) => block,
                None => match cx.source.next_block(cx.backend, cx.decider, &self.state) {
                    Ok(block) => block,
                    Err(stop) => {
                        self.set_stop(Some(stop));
                        break;
                    }
                },
            };
            self.state.sequential = block == self.state.pending_first + self.state.pending;
            if self.state.sequential && self.state.pending > 0 {
                self.state.pending += 1;
                continue;
            }
            while self.state.pending > 0 {
                if !self.start_read(cx) || self.state.open == self.state.max_ios {
                    self.held = Some(block);
                    cx.backend.note(Event::Unget);
                    return;
                }
            }
            (self.state.pending_first, self.state.pending) = (block, 1);
        }
        // With nothing queued the consumer needs the pending read next, however short it is.
        let state = &self.state;
        if state.open < state.max_ios && state.pending > 0 && (state.queued == 0 || self.should_send(cx)) {
            self.start_read(cx);
        }
    }

    #[inline(always)]
    fn wants_block(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        let ahead = state.queued + state.pending;
        !state.stopped
            && state.open < state.max_ios
            && ahead < state.max_pinned
            && (ahead == 0 || cx.ask(state, |decider, view| decider.policy.look_further(view)))
    }

    #[inline(always)]
    fn should_send(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        state.pending > 0
            && (state.pending == state.io_combine_limit
                || state.stopped
                || cx.ask(state, |decider, view| decider.policy.send_now(view)))
    }
}
