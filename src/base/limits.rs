//! The largest inputs that are accepted. Each is checked before anything is allocated for it.

/// Index entries in a layout, and entries consumed in one run.
pub const ROWS: u64 = 100_000_000_000;
/// Heap and index pages together. A run keeps four bytes for each page that it touches.
pub const PAGES: u64 = 400_000_000;
/// A run takes those bytes for this many neighbouring pages at once.
pub const REGION_PAGES: u32 = 512;
/// Entries of a layout that is held in memory: a trace or a shuffle.
pub const LISTED_ROWS: u64 = 50_000_000;
/// Entries consumed in a run of `clairvoyant`, which keeps a list of the misses.
pub const FORESEEN_ROWS: u64 = 100_000_000;
/// Entries in one batch.
pub const BATCH_ENTRIES: u64 = 10_000_000;
/// Queries, rescans or restores in one run.
pub const SCANS: u64 = 100_000_000;
/// Joins in one query.
pub const JOINS: usize = 7;
/// Backends in one run, parallel workers included.
pub const BACKENDS: u64 = 4096;
/// A stream's distance, which PostgreSQL keeps in 16 bits.
pub const DISTANCE: u32 = 32_767;
/// Sweep points × repeats × policies.
pub const RUNS: u64 = 500_000;
/// Cases in a review's suite.
pub const CASES: u64 = 20_000;
/// Policies in one scenario.
pub const POLICIES: usize = 100;
/// Bytes in a scenario, profile, suite or script.
pub const SOURCE_BYTES: u64 = 4 << 20;
/// Bytes in a file of recordings or measurements.
pub const DATA_BYTES: u64 = 128 << 20;
/// Bytes in one JSON or YAML document of such a file.
pub const DOCUMENT_BYTES: u64 = 16 << 20;
/// Nodes in one plan.
pub const PLAN_NODES: usize = 100_000;
/// Bytes in a file of results.
pub const RESULT_BYTES: u64 = 1 << 30;
/// Bytes in the cache of runs.
pub const CACHE_BYTES: u64 = 16 << 20;
/// Bytes in a trace, after decompression.
pub const TRACE_BYTES: u64 = 4 << 30;
/// Bytes in one line of a trace.
pub const LINE_BYTES: usize = 64 << 10;
/// Tables and lists inside one another.
pub const NESTING: usize = 16;
/// Rhai operations in one call of a script.
pub const SCRIPT_OPERATIONS: u64 = 100_000;
/// Rhai operations in the average call of a script.
pub const SCRIPT_MEAN_OPERATIONS: u64 = 2_000;
/// Requests that a server's stream makes in one call.
pub const STREAM_REQUESTS: u32 = 1_000_000;
/// Seconds of real time between two of those.
pub const STREAM_SECONDS: u32 = 2;
/// Any one duration, in seconds.
pub const DURATION_SECONDS: u64 = 60;
/// Processes of a whole server at one time.
pub const SERVER_PROCESSES: u16 = 1000;
/// Tables and indexes of a whole server, each partition counted. `MAX_RELATIONS` in its C is larger.
pub const SERVER_RELATIONS: usize = 4000;
/// Bytes in the cache of tables that have been built for whole servers.
pub const TABLE_CACHE_BYTES: u64 = 8 << 30;
/// Rows, or pages, in a table that is built on a real server.
pub const REAL_ROWS: u64 = 100_000_000;
/// Entries on a leaf of a new B-tree with distinct keys of 4 or 8 bytes.
pub const REAL_LEAF_ENTRIES: u64 = 366;
/// Queries, rescans and outer rows of one connection to a real server.
pub const REAL_PROBES: u64 = 1_000_000;
