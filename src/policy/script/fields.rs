//! The fields of a hook's `s`, besides the free counters of [`counters`](crate::policy::view::counters) and `inherited`.

use crate::policy::view::{HostCall, Reading};
use crate::policy::{Read, View};

/// A field that costs the backend something. The script pays after its call, so all its answers are of one moment.
pub struct Question {
    pub name: &'static str,
    pub cost: HostCall,
    pub answer: fn(&View) -> Reading,
}

pub static QUESTIONS: [Question; 3] = [
    Question { name: "now", cost: HostCall::Clock, answer: |view| view.host.clock_reading().0.into() },
    Question { name: "read_time", cost: HostCall::ReadTime, answer: |view| view.host.last_read_time().0.into() },
    Question { name: "pending_is_cached", cost: HostCall::Peek, answer: |view| view.peek_at_pending().into() },
];

type ReadField = fn(Read) -> Reading;

pub static READ_FIELDS: [(&str, ReadField); 5] = [
    ("first_block", |read| read.first_block.into()),
    ("read_blocks", |read| read.blocks.into()),
    ("waited", |read| read.waited.into()),
    ("in_backend", |read| read.in_backend.into()),
    ("attached", |read| read.attached.into()),
];
