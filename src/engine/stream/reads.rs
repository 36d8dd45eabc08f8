//! The start and the finish of one read.

use super::{Context, Queued, Source, Stop, Stream};
use crate::base::units::{Block, Extent, Nanos, Relation};
use crate::engine::backend::Backend;
use crate::engine::buffers::{Page, Status};
use crate::engine::clock::{Limit, Wait};
use crate::engine::io::Ticket;
use crate::engine::observe::Event;
use crate::policy::view::CHEAP_PINS;
use crate::policy::{InFlight, Policy, Read};

/// A relation is stored in files of 1 GB, and no read spans two.
const SEGMENT_BLOCKS: Block = 131_072;

#[derive(Clone, Copy, Default)]
enum Performer {
    Method(Ticket),
    /// The backend, which has done it and took this long.
    Backend(Nanos),
    /// The backend, when the consumer arrives.
    #[default]
    Deferred,
    /// An earlier read of this stream, which the consumer will have finished by then.
    EarlierRead,
}

#[derive(Clone, Copy, Default)]
pub struct OpenRead {
    first: Block,
    blocks: u32,
    performer: Performer,
}

impl OpenRead {
    fn extent(&self) -> Extent {
        Extent::heap(self.first, self.blocks)
    }

    #[inline(always)]
    fn describe(&self, waited: bool) -> Read {
        let in_backend = matches!(self.performer, Performer::Backend(_) | Performer::Deferred);
        Read {
            first_block: self.first,
            blocks: self.blocks,
            waited,
            in_backend,
            attached: matches!(self.performer, Performer::EarlierRead),
        }
    }
}

impl Stream {
    /// Deals with the front of the pending read: one hit, or one read. Answers false if it is short of pins.
    #[inline]
    pub(super) fn start_read(&mut self, cx: &mut Context<impl Source>) -> bool {
        let mut wanted = self.state.pending;
        let allowance = self.pin_share.saturating_sub(cx.backend.buffers.pinned.max(CHEAP_PINS));
        if allowance < wanted {
            if !self.state.stopped {
                self.state.distance = self.state.distance.min(self.state.queued + allowance).max(1);
            }
            if self.state.queued > 0 {
                return false;
            }
            wanted = allowance.max(1);
        }
        let advise = self.advice.as_mut().is_some_and(|advice| advice.is_due(&self.state));
        let (page, status) = cx.backend.buffers.find(Relation::Heap, self.state.pending_first);
        if !self.is_known(status) {
            self.open_read(cx, page, wanted, advise);
        } else if status == Status::Valid || !self.meet_running_read(cx, page) {
            self.enqueue(cx.backend, page, false);
            cx.backend.note(Event::Hit(Relation::Heap));
            self.steer(cx, |decider, view| decider.policy.on_hit(view));
        }
        true
    }

    /// Under `sync` nothing is under way before the consumer arrives, so a repeat is a second read.
    #[inline]
    fn is_known(&self, status: Status) -> bool {
        status == Status::Valid || (status == Status::Reading && !self.defers_reads)
    }

    #[inline(always)]
    fn enqueue(&mut self, backend: &mut Backend, page: Page, opens_read: bool) {
        backend.pin(page);
        self.queue.push(Queued { page, opens_read });
        self.state.queued += 1;
        self.state.pending_first += 1;
        self.state.pending -= 1;
    }

    /// The first pending block belongs to an open read. Answers true if it has been attached to that, and false if
    /// it is now a hit.
    #[inline(never)]
    fn meet_running_read(&mut self, cx: &mut Context<impl Source>, page: Page) -> bool {
        let first = self.state.pending_first;
        let ticket = self.reads.iter().rev().find_map(|read| match read.performer {
            Performer::Method(ticket) if read.extent().contains(first) => Some(ticket),
            _ => None,
        });
        let Some(ticket) = ticket.filter(|ticket| !cx.backend.io.is_complete(*ticket, cx.backend.clock.now())) else {
            return false;
        };
        match cx.ask(&self.state, |decider, view| decider.in_flight(view)) {
            InFlight::Wait => {
                cx.backend.io.wait(&mut cx.backend.clock, ticket, Wait::Hidden);
                false
            }
            InFlight::Attach => {
                self.enqueue(cx.backend, page, true);
                cx.backend.note(Event::Hit(Relation::Heap));
                self.note_open(cx, OpenRead { first, blocks: 1, performer: Performer::EarlierRead });
                true
            }
        }
    }

    #[inline(always)]
    fn open_read(&mut self, cx: &mut Context<impl Source>, first_page: Page, wanted: u32, advise: bool) {
        let in_backend = cx.ask(&self.state, |decider, view| decider.policy.read_in_backend(view));
        let backend = &mut *cx.backend;
        let mut extent = Extent::heap(self.state.pending_first, 1);
        self.enqueue(backend, first_page, true);
        while extent.blocks < wanted && !extent.end().is_multiple_of(SEGMENT_BLOCKS) {
            let (page, status) = backend.buffers.find(Relation::Heap, extent.end());
            if self.is_known(status) {
                backend.note(Event::Forwarded);
                break;
            }
            self.enqueue(backend, page, false);
            extent.blocks += 1;
        }
        let performer = if self.defers_reads && !in_backend {
            self.defer(backend, extent, advise)
        } else {
            match if in_backend || self.never_asynchronous { None } else { submit(backend, extent) } {
                Some(ticket) => Performer::Method(ticket),
                None => self.perform(backend, extent),
            }
        };
        self.note_open(cx, OpenRead { first: extent.first, blocks: extent.blocks, performer });
    }

    #[inline(never)]
    fn defer(&mut self, backend: &mut Backend, extent: Extent, advise: bool) -> Performer {
        if let Some(advice) = &mut self.advice {
            advice.note_started(extent);
        }
        if advise {
            backend.io.advise(&backend.clock, extent);
            backend.note(Event::Advice);
        }
        Performer::Deferred
    }

    /// The backend reads the blocks that have just been queued.
    #[inline(never)]
    fn perform(&mut self, backend: &mut Backend, extent: Extent) -> Performer {
        for queued in self.queue.iter().rev().take(extent.blocks as usize) {
            backend.buffers.validate(queued.page, true);
        }
        backend.note(Event::ReadAhead { blocks: extent.blocks });
        Performer::Backend(backend.read_in_backend(extent))
    }

    #[inline(always)]
    fn note_open(&mut self, cx: &mut Context<impl Source>, read: OpenRead) {
        self.reads.push(read);
        self.state.open += 1;
        cx.backend.note(Event::ReadOpened { blocks: read.blocks, open: self.state.open });
        cx.ask(&self.state, |decider, view| decider.policy.on_read_started(view, read.describe(false)));
    }

    /// The consumer has reached the oldest open read, whose blocks are at the front of the queue.
    #[inline(always)]
    pub(super) fn finish_read(&mut self, cx: &mut Context<impl Source>) {
        let Some(open) = self.reads.pop() else { return };
        let backend = &mut *cx.backend;
        let began = backend.clock.now();
        let mut waited = true;
        backend.last_read_time = match open.performer {
            Performer::Method(ticket) => {
                waited = !backend.io.is_complete(ticket, began);
                if waited {
                    let limit = self.limit(backend);
                    backend.io.wait(&mut backend.clock, ticket, Wait::Heap(limit));
                    backend.note(Event::Stall);
                }
                backend.io.finish(&backend.clock, ticket);
                for place in 0..open.blocks as usize {
                    backend.buffers.validate(self.queue[place].page, true);
                }
                backend.note(Event::IoTime(backend.clock.now() - began));
                backend.clock.now() - began
            }
            Performer::Backend(took) => took,
            Performer::Deferred => {
                self.read_deferred(backend, open.extent());
                backend.clock.now() - began
            }
            Performer::EarlierRead => {
                waited = false;
                Nanos::ZERO
            }
        };
        backend.note(Event::ReadReached { waited });
        self.state.open -= 1;
        self.steer(cx, |decider, view| decider.policy.on_read(view, open.describe(waited)));
    }

    /// Blocks that an earlier read has brought in meanwhile are hits, and each stretch of the others is one read.
    #[inline(never)]
    fn read_deferred(&mut self, backend: &mut Backend, extent: Extent) {
        if let Some(advice) = &mut self.advice {
            advice.note_finished(extent);
        }
        let mut done = 0;
        while done < extent.blocks {
            let mut stretch = Extent::heap(extent.first + done, 0);
            for queued in (done..extent.blocks).map(|place| self.queue[place as usize]) {
                if backend.buffers.status(queued.page) == Status::Valid {
                    break;
                }
                backend.buffers.validate(queued.page, true);
                stretch.blocks += 1;
            }
            if stretch.blocks == 0 {
                backend.note(Event::Hit(Relation::Heap));
            } else {
                backend.note(Event::ReadAhead { blocks: stretch.blocks });
                backend.read_in_backend(stretch);
            }
            done += stretch.blocks.max(1);
        }
    }

    /// What to blame for the wait that is about to begin. A saturated resource comes first, since more look-ahead
    /// would not have helped.
    #[inline(always)]
    fn limit(&self, backend: &Backend) -> Limit {
        let state = &self.state;
        match (backend.io.bottleneck().filter(|_| state.open > 1), self.stop) {
            (_, Some(Stop::End)) => Limit::Ending,
            (Some(bottleneck), _) => bottleneck,
            (_, Some(_)) => Limit::Stopped,
            _ if state.open == state.max_ios => Limit::Slots,
            _ if state.queued + state.pending + state.io_combine_limit > state.max_pinned => Limit::Pins,
            _ => Limit::Distance,
        }
    }
}

#[inline(always)]
fn submit(backend: &mut Backend, extent: Extent) -> Option<Ticket> {
    backend.io.wait_for_room(&mut backend.clock);
    let began = backend.clock.now();
    let ticket = backend.io.submit(&backend.clock, extent)?;
    backend.note(Event::IoTime(backend.clock.now() - began));
    backend.note(Event::Read(extent));
    backend.note(Event::ReadAhead { blocks: extent.blocks });
    Some(ticket)
}
