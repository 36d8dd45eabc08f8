//! A real PostgreSQL: the SQL that makes a scenario real, and a throwaway cluster to run it on.

mod cluster;
mod explain;
mod install;
mod messages;
mod page_cache;
mod round;
mod scratch;
pub mod script;
mod session;
pub mod settings;
mod slow_disk;
mod statistics;

pub use explain::Figures;
pub use install::Install;
pub use page_cache::read_ahead;
pub use round::{Bench, Contender};
pub use scratch::Scratch;
