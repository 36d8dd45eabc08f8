//! The server's settings, under PostgreSQL's own names.

use crate::base::settings::{Kind, choice, settings};
use crate::base::units::BLOCK_BYTES;
use crate::policy::view::StreamState;

/// Process slots besides `max_connections` on a default server.
const OTHER_PROCESSES: u64 = 74;

choice! {
    pub enum IoMethod {
        Worker = "worker",
        IoUring = "io_uring",
        Sync = "sync",
    }
}

settings! {
    pub struct Postgres {
        /// Who performs the stream's reads.
        io_method: IoMethod = "worker", IoMethod::KIND;
        /// Processes that perform reads under "worker", one at a time each. PostgreSQL itself allows 32.
        io_workers: u32 = "3", Kind::Count(1, 1024);
        /// Bypass the kernel's cache and its read-ahead, as `debug_io_direct = data` does.
        direct_io: bool = "false", Kind::Switch;
        /// The most open reads in a stream. At 0 the backend performs each read itself.
        effective_io_concurrency: u32 = "16", Kind::Count(0, 1000);
        /// The most blocks in one read.
        io_combine_limit: u32 = "16", Kind::Blocks(1, 128);
        /// The most reads that the backend can have in flight.
        io_max_concurrency: u32 = "64", Kind::Count(1, 1024);
        /// The size of the buffer pool.
        shared_buffers: u64 = "4GB", Kind::Size(128 << 10, 8 << 40);
        /// With `shared_buffers`, it sets the backend's share of pins.
        max_connections: u64 = "100", Kind::Count(1, 262_143);
    }
}

impl Postgres {
    pub fn buffers(&self) -> u64 {
        self.shared_buffers / BLOCK_BYTES
    }

    /// The pins that one backend may hold.
    pub fn pin_share(&self) -> u32 {
        (self.buffers() / (self.max_connections + OTHER_PROCESSES)) as u32
    }

    pub fn max_ios(&self) -> u32 {
        self.effective_io_concurrency.max(1)
    }

    /// The stream's reads that can run while the backend goes on.
    fn parallel_reads(&self) -> u32 {
        self.effective_io_concurrency.min(match self.io_method {
            IoMethod::Worker => self.io_workers.min(self.io_max_concurrency),
            IoMethod::IoUring => self.io_max_concurrency,
            IoMethod::Sync if self.direct_io => 0,
            IoMethod::Sync => u32::MAX,
        })
    }

    /// A new stream, with the limits that these settings give it.
    pub fn stream_state(&self) -> StreamState {
        StreamState {
            distance: 1,
            max_ios: self.max_ios(),
            max_pinned: self.max_pinned(),
            io_combine_limit: self.io_combine_limit,
            direct_io: self.direct_io,
            parallel_reads: self.parallel_reads(),
            ..StreamState::default()
        }
    }

    /// The stream's `max_pinned_buffers`.
    pub fn max_pinned(&self) -> u32 {
        let wanted = (self.effective_io_concurrency + 1) * self.io_combine_limit;
        wanted.min(32767 - self.io_combine_limit).min(self.pin_share()).max(1)
    }
}

settings! {
    pub struct ScanSettings {
        /// Batches in the queue, the consumer's own included.
        max_batches: u32 = "64", Kind::Count(1, 65_536);
    }
}
