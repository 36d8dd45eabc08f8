//! `adaptive`
