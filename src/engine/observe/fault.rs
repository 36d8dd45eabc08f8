//! What is known of a run that native code has ended. These are facts of its [`Error`](crate::base::error::Error).

use std::collections::VecDeque;

use super::Timeline;
use crate::base::units::Nanos;
use crate::native::CodeAddress;

/// A log keeps this many of the last calls.
const KEPT_CALLS: usize = 5000;

/// The code itself has done something that is wrong in any scenario.
pub struct CodeFault {
    /// From the innermost call. It is empty if the fault lay in what a call returned. For a stream alone, only the first
    /// that lies in its own code is sure.
    pub stack: Vec<CodeAddress>,
}

/// The code was stopped at a limit in real time.
pub struct Timeout;

/// The backend that has failed, up to that moment.
pub struct LastMoments {
    pub timeline: Timeline,
    pub calls: Vec<Crossing>,
}

/// A call across the boundary between native code and the simulator.
#[derive(Clone)]
pub struct Crossing {
    pub at: Nanos,
    pub kind: CrossingKind,
    /// Where the native code has made it, if that is known.
    pub site: Option<CodeAddress>,
    /// As C would write the call, or else the message.
    pub text: String,
    /// There is none if it returns nothing, or has not returned.
    pub result: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrossingKind {
    /// A scan calls its stream.
    Entry,
    Request,
    Message,
}

#[derive(Default)]
pub struct CallLog(VecDeque<Crossing>);

impl CallLog {
    pub fn add(&mut self, crossing: Crossing) {
        if self.0.len() == KEPT_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(crossing);
    }

    /// Gives the latest call its result.
    pub fn answer(&mut self, result: String) {
        if let Some(call) = self.0.back_mut() {
            call.result = Some(result);
        }
    }

    pub fn into_calls(self) -> Vec<Crossing> {
        self.0.into()
    }
}
