//! The last calls of each process, for the report of a fault.

use std::rc::Rc;

use super::RunningServer;
use crate::base::units::{BLOCK_BYTES, Nanos};
use crate::engine::hosted::guest::ProcessNumber;
use crate::engine::observe::{Crossing, CrossingKind};
use crate::postgres::hosted::files::OpenFile;
use crate::postgres::hosted::wire::{Kind, Message};

impl RunningServer {
    /// `at` is the time at which the process was last answered.
    pub(super) fn log_call(&mut self, number: ProcessNumber, message: &Message, at: Nanos) {
        let process = self.process(number);
        if let Some(text) = as_in_c(message, process.files.get(&message.arguments[0])) {
            process.calls.add(Crossing { at, kind: CrossingKind::Request, site: None, text, result: None });
        }
    }
}

/// There is none for the calls that only keep the simulation going.
fn as_in_c(message: &Message, file: Option<&Rc<OpenFile>>) -> Option<String> {
    let [first, second, third, ..] = message.arguments;
    let on_file = |function: &str| {
        let [block, blocks] = [second, third].map(|bytes| bytes / BLOCK_BYTES as i64);
        format!("{function}({}, block {block}, nblocks {blocks})", file.map_or("a file", |file| &file.path))
    };
    Some(match message.kind {
        Kind::Read => on_file("preadv"),
        Kind::SubmitRead => on_file("io_uring_submit"),
        Kind::Advise => on_file("posix_fadvise"),
        Kind::Write => on_file("pwritev"),
        Kind::Open => format!("open({})", message.text()),
        Kind::Truncate => format!("truncate({})", message.text()),
        Kind::Sync => "fsync()".into(),
        Kind::Pause => format!("nanosleep({})", Nanos(first as u64)),
        Kind::AwaitLatch => format!("WaitLatch({})", message.text()),
        Kind::AwaitSemaphore => format!("sem_wait({})", message.text()),
        Kind::AwaitRing => "io_uring_wait_cqes()".into(),
        Kind::PostSemaphore => "sem_post()".into(),
        Kind::SendSignal => format!("kill(signal {second})"),
        Kind::Forked => "fork()".into(),
        Kind::StartQuery => "ExecutorStart()".into(),
        Kind::EndQuery => "ExecutorEnd()".into(),
        Kind::Exit => "exit()".into(),
        Kind::Computed | Kind::ReadClock | Kind::SetAlarm | Kind::Seed | Kind::Plan => return None,
        Kind::Receive | Kind::Send | Kind::Unmodelled => return None,
    })
}
