//! A queue whose items keep their positions. A simulated read passes through six queues, and `VecDeque` spends twice
//! as many instructions on each.

use std::ops::{Index, IndexMut};

/// Positions count the items that have been pushed, and wrap around.
#[derive(Clone, Debug)]
pub struct Ring<T> {
    /// Its length is a power of two, or zero.
    slots: Box<[T]>,
    front: usize,
    end: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { slots: Box::default(), front: 0, end: 0 }
    }
}

impl<T: Copy> Ring<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.end.wrapping_sub(self.front)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front == self.end
    }

    #[inline]
    pub fn front_position(&self) -> usize {
        self.front
    }

    /// The position that the next item will get.
    #[inline]
    pub fn end_position(&self) -> usize {
        self.end
    }

    #[inline]
    pub fn front(&self) -> Option<&T> {
        (!self.is_empty()).then(|| &self[self.front])
    }

    /// The item with `n` others before it.
    #[inline]
    pub fn nth(&self, n: usize) -> &T {
        &self[self.front.wrapping_add(n)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let (slots, front) = (&*self.slots, self.front);
        (0..self.len()).map(move |n| &slots[front.wrapping_add(n) & (slots.len() - 1)])
    }

    #[inline]
    pub fn push_back(&mut self, item: T) {
        self.make_room(item);
        let end = self.end;
        self.end = end.wrapping_add(1);
        self[end] = item;
    }

    #[inline]
    pub fn push_front(&mut self, item: T) {
        self.make_room(item);
        let front = self.front.wrapping_sub(1);
        self.front = front;
        self[front] = item;
    }

    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<T> {
        self.pop_front_if(|_| true)
    }

    #[inline(always)]
    pub fn pop_front_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let item = *self.front().filter(|item| is_wanted(item))?;
        self.front = self.front.wrapping_add(1);
        Some(item)
    }

    /// Adds to a ring that is sorted by `key`, after any items with the same key. It moves others, in one half.
    #[inline(always)]
    pub fn insert_sorted<K: Ord>(&mut self, item: T, key: impl Fn(&T) -> K) {
        self.make_room(item);
        let (length, slots) = (self.len(), &mut *self.slots);
        let mask = slots.len() - 1;
        let is_later = |other: &T| key(other) > key(&item);
        let mut position = self.end;
        if length == 0 || !is_later(&slots[position.wrapping_sub(1) & mask]) {
            self.end = position.wrapping_add(1);
        } else if is_later(&slots[self.front.wrapping_add(length / 2) & mask]) {
            position = self.front.wrapping_sub(1);
            self.front = position;
            // The middle item ends this search.
            while !is_later(&slots[position.wrapping_add(1) & mask]) {
                slots[position & mask] = slots[position.wrapping_add(1) & mask];
                position = position.wrapping_add(1);
            }
        } else {
            self.end = position.wrapping_add(1);
            while is_later(&slots[position.wrapping_sub(1) & mask]) {
                slots[position & mask] = slots[position.wrapping_sub(1) & mask];
                position = position.wrapping_sub(1);
            }
        }
        slots[position & mask] = item;
    }

    #[inline]
    fn make_room(&mut self, filler: T) {
        if self.len() == self.slots.len() {
            self.grow(filler);
        }
    }

    /// With the slots written out twice, every position finds its item under the longer mask too.
    #[cold]
    #[inline(never)]
    fn grow(&mut self, filler: T) {
        self.slots = if self.slots.is_empty() { [filler; 8].into() } else { self.slots.repeat(2).into() };
    }
}

/// By position. The item must be in the ring.
impl<T> Index<usize> for Ring<T> {
    type Output = T;

    #[inline]
    fn index(&self, position: usize) -> &T {
        &self.slots[position & self.slots.len().wrapping_sub(1)]
    }
}

impl<T> IndexMut<usize> for Ring<T> {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut T {
        let mask = self.slots.len().wrapping_sub(1);
        &mut self.slots[position & mask]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    #[test]
    fn items_keep_their_positions_while_the_ring_grows_and_wraps() {
        let mut ring = Ring::default();
        for item in 0..300 {
            ring.push_back(item);
            if item % 3 == 0 {
                assert_eq!(ring.pop_front(), Some(item / 3));
            }
        }
        assert!((ring.front_position()..ring.end_position()).all(|position| ring[position] == position));
        assert_eq!(ring.len(), 200);
    }

    #[test]
    fn sorted_insertion_is_a_stable_sort() {
        let (mut ring, mut expected) = (Ring::default(), Vec::new());
        for number in 0..500 {
            let item = (Seed(1).below(number, 40), number);
            ring.insert_sorted(item, |(key, _)| *key);
            expected.push(item);
            expected.sort_by_key(|(key, _)| *key);
            if number % 4 == 0 {
                assert_eq!(ring.pop_front(), Some(expected.remove(0)));
            }
        }
        assert!(ring.iter().eq(&expected));
    }
}
