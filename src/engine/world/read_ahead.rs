//! Linux's on-demand read-ahead (Wu, Xi, Li and Zou, 2007), counted in 8 kB blocks. It only ever reads forward.

use crate::base::units::Block;

/// Blocks to read, and the one among them whose first use starts the next window.
pub struct Window {
    pub first: u64,
    pub blocks: u64,
    pub mark: Option<u64>,
}

/// One open file's state.
#[derive(Clone, Copy)]
pub struct ReadAhead {
    max: u64,
    by_context: bool,
    start: u64,
    size: u64,
    /// The mark lies this far from the window's end.
    async_size: u64,
    /// The block after the last one that was asked for.
    expected: Option<Block>,
}

impl ReadAhead {
    pub fn new(max: u64, by_context: bool) -> Self {
        Self { max, by_context, start: 0, size: 0, async_size: 0, expected: None }
    }

    #[inline]
    pub fn note_request_end(&mut self, end: Block) {
        self.expected = Some(end);
    }

    /// Would a miss of this one block certainly get no window?
    #[inline(always)]
    pub fn is_isolated(&self, block: Block) -> bool {
        !self.by_context && self.expected != Some(block) && u64::from(block) != self.start + self.size
    }

    /// A read has found `block` missing, and wants `wanted` blocks from there on. An isolated read gets no window.
    #[inline]
    pub fn on_miss(&mut self, block: Block, wanted: u32, is_cached: impl Fn(u64) -> bool) -> Option<Window> {
        let (at, wanted) = (u64::from(block), u64::from(wanted));
        if self.max == 0 {
            None
        } else if self.size > 0 && at == self.start + self.size {
            self.push_forward();
            Some(self.window(at))
        } else if self.expected == Some(block) || wanted > self.max {
            self.size = self.first_size(wanted).max(wanted);
            (self.start, self.async_size) = (at, if self.size > wanted { self.size - wanted } else { self.size });
            Some(self.window(at))
        } else if self.by_context {
            let history = (1..=self.max.min(at)).take_while(|back| is_cached(at - back)).count() as u64;
            (history > wanted).then(|| {
                (self.start, self.size, self.async_size) = (at, (history + wanted).min(self.max), 1);
                self.window(at)
            })
        } else {
            None
        }
    }

    /// A read has come upon a marked block.
    pub fn on_mark(&mut self, block: Block, wanted: u32, is_cached: impl Fn(u64) -> bool) -> Option<Window> {
        let at = u64::from(block);
        if at == self.start + self.size - self.async_size {
            self.push_forward();
        } else {
            // The mark is another stream's, whose window is rebuilt from what is cached.
            self.start = (at + 1..=at + self.max).find(|next| !is_cached(*next))?;
            self.size = self.next_size(self.start - at + u64::from(wanted));
            self.async_size = self.size;
        }
        Some(self.window(at))
    }

    fn push_forward(&mut self) {
        self.start += self.size;
        self.size = self.next_size(self.size);
        self.async_size = self.size;
    }

    fn window(&mut self, at: u64) -> Window {
        // The read would hit its own mark at once, so the next window is merged into this one.
        if at == self.start && self.size == self.async_size {
            let next = self.next_size(self.size);
            let fits = self.size + next <= self.max;
            (self.size, self.async_size) =
                if fits { (self.size + next, next) } else { (self.size.max(self.max), self.max / 2) };
        }
        let mark = (self.async_size > 0).then(|| self.start + self.size - self.async_size);
        Window { first: self.start, blocks: self.size, mark }
    }

    fn first_size(&self, wanted: u64) -> u64 {
        match wanted.next_power_of_two() {
            size if size * 32 <= self.max => size * 4,
            size if size * 4 <= self.max => size * 2,
            _ => self.max,
        }
    }

    fn next_size(&self, size: u64) -> u64 {
        if size * 16 < self.max { size * 4 } else { (size * 2).min(self.max) }
    }
}
