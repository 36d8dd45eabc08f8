//! When the stream is created, and when it is dropped.

use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Setting, Value};
use crate::policy::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Never,
    Immediately,
    SecondBatch,
    FirstMiss,
    AfterItems(u64),
    AfterSwitches(u64),
}

const fn count(name: &'static str, doc: &'static str) -> Setting {
    Setting { name, kind: Kind::Count(0, limits::ROWS), default: None, required: true, doc }
}

impl Start {
    pub const KIND: Kind = Kind::Either(&[
        Kind::Choice(&["immediately", "second-batch", "first-miss", "never"]),
        Kind::Table(&[count("after_items", "Entries consumed before the stream is created.")]),
        Kind::Table(&[count("after_switches", "The block switch that first goes through the stream.")]),
    ]);

    #[inline]
    pub fn is_due(self, view: &View) -> bool {
        match self {
            Self::Never => false,
            Self::Immediately => true,
            Self::SecondBatch => view.batch() > 0,
            Self::FirstMiss => view.plain_reads() > 0,
            Self::AfterItems(items) => view.entries() >= items,
            Self::AfterSwitches(switches) => view.switches() >= switches,
        }
    }
}

impl FromValue for Start {
    fn from_value(value: &Value) -> Self {
        if let Value::Table(table) = value {
            let items: Option<u64> = table.get("after_items");
            return items.map_or_else(|| Self::AfterSwitches(table.get("after_switches")), Self::AfterItems);
        }
        match value.text() {
            "immediately" => Self::Immediately,
            "second-batch" => Self::SecondBatch,
            "first-miss" => Self::FirstMiss,
            _ => Self::Never,
        }
    }
}

/// The give-up rule's verdict when look-ahead is about to load a leaf, or `None` while it is too early.
pub fn gives_up(view: &View) -> Option<bool> {
    let look_ahead_batch = view.batch() + u64::from(view.batches_ahead());
    (look_ahead_batch > 20).then(|| view.batches_ahead() == 0 && view.entries_left_in_batch() < 7)
}
