//! A queue of fixed capacity. A run goes through five queues for each block, and this takes fewer
//! instructions than a `VecDeque`.

use std::ops::{Index, IndexMut};

pub struct Ring<T> {
    /// A power of two of them.
    slots: Box<[T]>,
    /// The items ever taken and ever added.
    head: usize,
    tail: usize,
}

impl<T: Copy> Ring<T> {
    pub fn new(capacity: usize, filler: T) -> Self {
        Self { slots: vec![filler; capacity.next_power_of_two()].into(), head: 0, tail: 0 }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.tail - self.head
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len() == self.slots.len()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        debug_assert!(!self.is_full());
        self.slots[self.tail & (self.slots.len() - 1)] = item;
        self.tail += 1;
    }

    #[inline(always)]
    pub fn front(&self) -> Option<T> {
        (self.head != self.tail).then(|| self[0])
    }

    #[inline(always)]
    pub fn drop_front(&mut self) {
        self.head += 1;
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.front().inspect(|_| self.drop_front())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> {
        (0..self.len()).map(|place| self[place])
    }

    /// Doubles the capacity of a ring that is full.
    #[cold]
    pub fn grow(&mut self) {
        *self = Self { slots: self.iter().chain(self.iter()).collect(), head: 0, tail: self.len() };
    }
}

/// Counted from the front.
impl<T> Index<usize> for Ring<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, place: usize) -> &T {
        &self.slots[(self.head + place) & (self.slots.len() - 1)]
    }
}

impl<T> IndexMut<usize> for Ring<T> {
    #[inline(always)]
    fn index_mut(&mut self, place: usize) -> &mut T {
        &mut self.slots[(self.head + place) & (self.slots.len() - 1)]
    }
}
