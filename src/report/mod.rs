//! Results for people and programs: tables, EXPLAIN-style text, CSV, JSON, plots and the review page.

mod attribution;
pub mod calibration;
mod causes;
pub mod comparison;
mod coverage;
pub mod data;
pub mod diagnose;
pub mod edges;
pub mod explain;
pub mod fault;
pub mod hunt;
mod limits;
pub mod listing;
pub mod measure;
pub mod page;
pub mod perfetto;
pub mod plot;
pub mod regions;
pub mod review;
mod server;
mod setting;
mod table;
pub mod threshold;
pub mod tune;
pub mod unrun;
