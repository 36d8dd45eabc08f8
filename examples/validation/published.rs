//! Figures from the pgsql-hackers thread "index prefetching".

/// Tomas Vondra, 2025-07-23: `max_batches`, mean distance, stalls, resets, and ms with one and with six aggregates.
pub const BATCH_QUEUE: [(u32, f64, u64, u64, [f64; 2]); 5] = [
    (4, 10.688, 95_627, 4556, [3785.0, 5195.0]),
    (8, 21.344, 98_775, 2104, [3646.0, 5198.0]),
    (16, 35.562, 108_101, 1190, [3569.0, 5109.0]),
    (32, 58.670, 122_939, 653, [3512.0, 5150.0]),
    (64, 271.915, 3, 3, [3593.0, 5163.0]),
];

/// Konstantin Knizhnik, 2025-12-25: queries a second at LIMIT 1, 2, 4 and so on to 1024.
pub const STREAM_START: [(&str, [u32; 11]); 5] = [
    ("off", [12765, 6198, 3047, 1496, 775, 403, 208, 106, 53, 27, 13]),
    ("on", [12074, 5912, 2919, 1554, 815, 424, 223, 115, 68, 43, 28]),
    ("always", [3146, 2463, 1334, 1166, 947, 687, 446, 258, 138, 72, 38]),
    ("threshold", [12394, 6124, 2910, 1588, 600, 478, 358, 232, 131, 71, 38]),
    ("inc", [3282, 2438, 1964, 1409, 940, 695, 453, 270, 149, 78, 40]),
];

/// Tomas Vondra, February 2026: ms without and with prefetching, with the heap cached, in the kernel's cache and cold.
pub const PERIODIC_SIBLINGS: [(&str, &str, [[f64; 2]; 3]); 6] = [
    ("worker", "periodic", [[35.1, 36.5], [39.9, 47.1], [49.9, 58.8]]),
    ("worker", "random", [[35.6, 35.7], [39.9, 40.9], [49.0, 42.6]]),
    ("worker", "sequential", [[27.9, 27.7], [30.1, 29.4], [39.2, 34.8]]),
    ("io_uring", "periodic", [[35.8, 35.8], [39.8, 41.7], [49.9, 50.0]]),
    ("io_uring", "random", [[35.2, 35.7], [40.1, 42.6], [48.9, 46.1]]),
    ("io_uring", "sequential", [[27.8, 28.0], [30.0, 29.6], [39.1, 40.7]]),
];
