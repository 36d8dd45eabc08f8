//! All that talks to a real server, or reads what one printed.

pub mod capture;
pub mod hosted;
mod messages;
pub mod plan;
mod psql;
pub mod recordings;
pub mod sql;
pub mod throwaway;
