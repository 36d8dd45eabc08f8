//! What a plan's own figures tell, with no simulation: which nodes are alike, and whose the reads were.

pub mod groups;
pub mod reads;

/// A loop with fewer rows than this ends before a stream has got ahead.
pub const SHORT_LOOP: f64 = 4.0;
