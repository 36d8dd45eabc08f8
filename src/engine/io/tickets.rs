//! The backend's asynchronous reads, numbered in the order of their submission.

use crate::base::units::Nanos;

pub type Ticket = usize;

#[derive(Clone, Copy)]
pub struct Progress {
    /// [`Nanos::NEVER`] while the read waits for a worker.
    pub end: Nanos,
    /// From the end until a backend that sleeps on it runs.
    pub wakeup: Nanos,
    /// What the backend still has to do for it.
    pub finishing_cpu: Nanos,
}

/// A ring with room for every open read. Reads are finished in the order in which they were issued.
pub struct Tickets {
    ring: Box<[Progress]>,
    /// Every earlier read is known to be complete.
    pub oldest: Ticket,
    pub next: Ticket,
}

impl Tickets {
    pub fn new(max_open: u32) -> Self {
        let unused = Progress { end: Nanos::ZERO, wakeup: Nanos::ZERO, finishing_cpu: Nanos::ZERO };
        Self { ring: vec![unused; max_open.next_power_of_two() as usize].into(), oldest: 0, next: 0 }
    }

    #[inline]
    pub fn issue(&mut self, progress: Progress) -> Ticket {
        *self.get(self.next) = progress;
        self.next += 1;
        self.next - 1
    }

    #[inline]
    pub fn get(&mut self, ticket: Ticket) -> &mut Progress {
        &mut self.ring[ticket & (self.ring.len() - 1)]
    }

    /// Are at least `limit` reads incomplete at `now`? Leaves `oldest` at the first of them.
    pub fn has_in_flight(&mut self, limit: usize, now: Nanos) -> bool {
        while self.oldest < self.next && self.get(self.oldest).end <= now {
            self.oldest += 1;
        }
        self.next - self.oldest >= limit
            && (self.oldest..self.next).filter(|ticket| self.get(*ticket).end > now).count() >= limit
    }
}
