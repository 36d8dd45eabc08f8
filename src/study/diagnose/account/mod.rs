//! What a plan's own figures tell, with no simulation: whose the reads were, where the time went, and what was waste.

pub mod groups;
pub mod parts;
pub mod reads;
pub mod waste;
