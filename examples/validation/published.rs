//! Figures from the pgsql-hackers thread "index prefetching".

pub struct BatchQueue {
    pub batches: u32,
    pub mean_distance: f64,
    pub stalls: u64,
    pub resets: u64,
    /// With one aggregate, and with six.
    pub ms: [f64; 2],
}

/// Tomas Vondra, 2025-07-23.
pub const BATCH_QUEUE: [BatchQueue; 5] = [
    BatchQueue { batches: 4, mean_distance: 10.688, stalls: 95_627, resets: 4556, ms: [3785.0, 5195.0] },
    BatchQueue { batches: 8, mean_distance: 21.344, stalls: 98_775, resets: 2104, ms: [3646.0, 5198.0] },
    BatchQueue { batches: 16, mean_distance: 35.562, stalls: 108_101, resets: 1190, ms: [3569.0, 5109.0] },
    BatchQueue { batches: 32, mean_distance: 58.670, stalls: 122_939, resets: 653, ms: [3512.0, 5150.0] },
    BatchQueue { batches: 64, mean_distance: 271.915, stalls: 3, resets: 3, ms: [3593.0, 5163.0] },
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
