//! When the stream is created, and when it is dropped.

use crate::base::limits;
use crate::base::settings::{FromValue, Kind, ToValue, Value, settings};
use crate::policy::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Never,
    /// As in every release: bitmap and sequential scans have a stream, and index scans have none.
    TableScans,
    Immediately,
    SecondBatch,
    FirstMiss,
    AfterItems(u64),
    AfterSwitches(u64),
}

settings! {
    struct AfterItems {
        /// Entries consumed before the stream is created.
        after_items: u64, Kind::Count(0, limits::ROWS);
    }
}

settings! {
    struct AfterSwitches {
        /// The block switch that first goes through the stream.
        after_switches: u64, Kind::Count(0, limits::ROWS);
    }
}

impl Start {
    #[inline]
    pub fn is_due(self, view: &View) -> bool {
        match self {
            Self::Never | Self::TableScans => false,
            Self::Immediately => true,
            Self::SecondBatch => view.batch() > 0,
            Self::FirstMiss => view.plain_reads() > 0,
            Self::AfterItems(items) => view.entries() >= items,
            Self::AfterSwitches(switches) => view.switches() >= switches,
        }
    }
}

impl FromValue for Start {
    const KIND: Kind = Kind::Either(&[
        Kind::Choice(&["immediately", "second-batch", "first-miss", "table-scans", "never"]),
        AfterItems::KIND,
        AfterSwitches::KIND,
    ]);

    fn from_value(value: &Value) -> Self {
        if let Value::Table(table) = value {
            return match table.find("after_items") {
                Some(_) => Self::AfterItems(AfterItems::from_values(table).after_items),
                None => Self::AfterSwitches(AfterSwitches::from_values(table).after_switches),
            };
        }
        match value.text() {
            "immediately" => Self::Immediately,
            "second-batch" => Self::SecondBatch,
            "first-miss" => Self::FirstMiss,
            "table-scans" => Self::TableScans,
            _ => Self::Never,
        }
    }
}

impl ToValue for Start {
    fn to_value(&self) -> Option<Value> {
        match *self {
            Self::Never => Some("never".into()),
            Self::TableScans => Some("table-scans".into()),
            Self::Immediately => Some("immediately".into()),
            Self::SecondBatch => Some("second-batch".into()),
            Self::FirstMiss => Some("first-miss".into()),
            Self::AfterItems(after_items) => AfterItems { after_items }.to_value(),
            Self::AfterSwitches(after_switches) => AfterSwitches { after_switches }.to_value(),
        }
    }
}

/// The give-up rule's verdict when look-ahead is about to load a leaf, or `None` while it is too early.
pub fn gives_up(view: &View) -> Option<bool> {
    let look_ahead_batch = view.batch() + u64::from(view.batches_ahead());
    (look_ahead_batch > 20).then(|| view.batches_ahead() == 0 && view.entries_left_in_batch() < 7)
}
