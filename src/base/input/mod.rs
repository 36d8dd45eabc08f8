//! Text as people save and paste it, on its way to the reader of some format.

pub mod documents;
pub mod pasted;
pub mod prefixes;
pub mod rows;
pub mod table;
pub mod text;
