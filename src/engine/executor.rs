//! Runs backends as coroutines on one thread. The world's events say whose turn it is, so no waker is needed.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::world::{BackendId, World};
use crate::base::error::Result;
use crate::base::units::Nanos;

pub type Task<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

/// Task n is backend n, and all start at time zero. The first failure ends the run.
pub fn run_all<T>(world: &RefCell<World>, mut tasks: Vec<Task<T>>) -> Result<Vec<T>> {
    (0..tasks.len()).for_each(|backend| world.borrow_mut().resume_at(Nanos::ZERO, backend as BackendId));
    let mut results: Vec<Option<T>> = tasks.iter().map(|_| None).collect();
    let (mut running, mut context) = (tasks.len(), Context::from_waker(Waker::noop()));
    while running > 0 {
        let backend = usize::from(world.borrow_mut().next_backend().expect("the backends are deadlocked"));
        if let Poll::Ready(result) = tasks[backend].as_mut().poll(&mut context) {
            results[backend] = Some(result?);
            running -= 1;
        }
        world.borrow_mut().failure.take().map_or(Ok(()), Err)?;
    }
    world.borrow_mut().shut_down();
    Ok(results.into_iter().flatten().collect())
}

/// Gives up the thread until the executor resumes this backend.
#[must_use]
pub struct Suspension {
    may_go_on: bool,
}

impl Suspension {
    pub fn unless(may_go_on: bool) -> Self {
        Self { may_go_on }
    }
}

impl Future for Suspension {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        if std::mem::replace(&mut self.may_go_on, true) { Poll::Ready(()) } else { Poll::Pending }
    }
}
