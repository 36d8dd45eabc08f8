//! Linux's read-ahead, as in `mm/readahead.c` of 2025-26, counted in 8 kB blocks from the start of one file. It only
//! ever reads forward.

/// Blocks to read, and the one among them whose first use starts the next window.
#[derive(Clone, Copy, Default)]
pub struct Window {
    pub first: u64,
    pub blocks: u64,
    pub mark: u64,
}

/// The state of one open file.
#[derive(Clone, Copy, Default)]
pub struct OpenFile {
    window: Window,
    /// The block after the last one that was read through it.
    pub next_in_sequence: u64,
}

pub struct ReadAhead {
    /// The largest window.
    pub max: u64,
    pub by_context: bool,
}

impl ReadAhead {
    /// A read has found the block `at` missing, and wants `wanted` blocks from there on. `is_cached_below`
    /// tells of the block that lies so many below it.
    #[inline(always)]
    pub fn on_miss(
        &self,
        file: &mut OpenFile,
        at: u64,
        wanted: u64,
        is_cached_below: impl Fn(u64) -> bool,
    ) -> Option<Window> {
        if self.max == 0 {
            return None;
        }
        file.window = if at == 0 || at == file.next_in_sequence || wanted > self.max {
            let blocks = self.first_size(wanted);
            Window { first: at, blocks, mark: at + if blocks > wanted { wanted } else { blocks - blocks / 2 } }
        } else {
            // Cached blocks just below are taken for the trail of a sequential reader.
            let reach = if self.by_context { self.max.min(at) } else { 0 };
            let trail = (0..reach).take_while(|back| is_cached_below(back + 1)).count() as u64;
            if trail <= wanted {
                return None;
            }
            let blocks = (if trail == at { 2 * trail } else { trail } + wanted).min(self.max);
            Window { first: at, blocks, mark: at + blocks - 1 }
        };
        Some(file.window)
    }

    /// A read has come upon a marked block.
    pub fn on_mark(
        &self,
        file: &mut OpenFile,
        at: u64,
        wanted: u64,
        is_cached: impl Fn(u64) -> bool,
    ) -> Option<Window> {
        let last = file.window;
        let (first, size) = if last.blocks > 0 && at == last.mark {
            (last.first + last.blocks, last.blocks)
        } else {
            // The mark is another reader's, whose window is rebuilt from what is cached.
            let hole = (at + 1..at + 1 + self.max).find(|next| !is_cached(*next))?;
            (hole, hole - at + wanted)
        };
        file.window = Window { first, blocks: self.next_size(size), mark: first };
        Some(file.window)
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

#[cfg(test)]
mod tests {
    use super::*;

    const LINUX: ReadAhead = ReadAhead { max: 16, by_context: true };

    #[test]
    fn a_sequential_reader_s_windows_double_up_to_the_limit() {
        let mut file = OpenFile::default();
        let first = LINUX.on_miss(&mut file, 0, 1, |_| false);
        let windows = std::iter::successors(first, |last| LINUX.on_mark(&mut file, last.mark, 1, |_| true));
        let windows: Vec<_> = windows.take(5).map(|window| (window.first, window.blocks)).collect();
        assert_eq!(windows, [(0, 2), (2, 4), (6, 8), (14, 16), (30, 16)]);
    }

    #[test]
    fn a_random_miss_reads_ahead_only_above_a_cached_trail() {
        let size = |trail| LINUX.on_miss(&mut OpenFile::default(), 500, 1, |back| back <= trail).map(|w| w.blocks);
        assert_eq!([0, 1, 3, 99].map(size), [None, None, Some(4), Some(16)]);
    }
}
