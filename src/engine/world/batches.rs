//! The requests that a device with `per_batched_read` has taken and not yet reported. It reports a batch as a whole.

use std::collections::VecDeque;

use super::device::Service;
use crate::base::units::Nanos;

pub struct Batches<T> {
    /// Each with its recipient, in the order of arrival.
    requests: VecDeque<(T, Service)>,
    /// They divide the requests among them.
    batches: VecDeque<Batch>,
}

struct Batch {
    requests: usize,
    end: Nanos,
}

impl<T> Batches<T> {
    pub fn new() -> Self {
        Self { requests: VecDeque::new(), batches: VecDeque::new() }
    }

    #[inline(never)]
    pub fn add(&mut self, recipient: T, service: Service) {
        self.requests.push_back((recipient, service));
        match self.batches.back_mut().filter(|_| service.joins_batch) {
            Some(batch) => *batch = Batch { requests: batch.requests + 1, end: service.end },
            None => self.batches.push_back(Batch { requests: 1, end: service.end }),
        }
    }

    /// The oldest request, if its batch has ended by `now`.
    pub fn take_reported(&mut self, now: Nanos) -> Option<(T, Service)> {
        let batch = self.batches.front_mut().filter(|batch| batch.end <= now)?;
        batch.requests -= 1;
        self.batches.pop_front_if(|batch| batch.requests == 0);
        self.requests.pop_front()
    }

    /// When the oldest batch ends, unless more requests join it.
    pub fn next_end(&self) -> Option<Nanos> {
        self.batches.front().map(|batch| batch.end)
    }
}
