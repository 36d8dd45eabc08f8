//! A process that crashes, or that never makes its next call.

use std::io::ErrorKind;

use super::RunningServer;
use crate::base::error::{Error, Result};
use crate::engine::hosted::guest::{Allowance, POSTMASTER, ProcessNumber};
use crate::engine::observe::{CodeFault, Crossing, LastMoments, Timeline, Timeout};
use crate::postgres::hosted::SECONDS_VARIABLE;
use crate::postgres::hosted::wire::{Kind, Message};

const LOG_LINES: usize = 20;
/// The postmaster has logged a crash within this many calls.
const CALLS_TO_NOTICE: usize = 200;

impl RunningServer {
    /// Answers a process's call, and waits for its next.
    pub(super) fn exchange(
        &mut self,
        number: ProcessNumber,
        value: u64,
        text: &[u8],
        allowance: Allowance,
    ) -> Result<Message> {
        if self.began.elapsed() > self.time_limit {
            return Err(self.overdue("it has not finished"));
        }
        self.running = Some(number);
        let process = self.process(number);
        match process.resume(value, text, allowance).and_then(|()| process.next_call()) {
            Ok(message) => {
                self.running = None;
                Ok(message)
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(self.overdue("one of its processes has made no call"))
            }
            Err(_) if number == POSTMASTER => Err(Error::new("its postmaster has ended")),
            Err(_) => {
                self.let_postmaster_log_crash(number);
                Err(Error::new("one of its processes has crashed"))
            }
        }
    }

    fn overdue(&self, what: &str) -> Error {
        let seconds = self.time_limit.as_secs();
        Error::new(format!(
            "it seems to hang: {what} in {seconds} s of real time. If it needs longer, set {SECONDS_VARIABLE}"
        ))
        .with_fact(Timeout)
    }

    /// Only the postmaster can learn the signal, and it also logs the statement.
    fn let_postmaster_log_crash(&mut self, crashed: ProcessNumber) {
        let Some(process) = self.processes[usize::from(crashed)].take() else { return };
        self.crashed_calls = Some(process.calls);
        self.process(POSTMASTER).orders.reap(process.pid);
        let mut value = 0;
        for _ in 0..CALLS_TO_NOTICE {
            match self.exchange(POSTMASTER, value, &[], Allowance::default()).map(|message| message.kind) {
                Ok(Kind::ReadClock) => value = self.clock,
                Ok(Kind::AwaitLatch | Kind::SendSignal | Kind::Forked) | Err(_) => break,
                Ok(_) => value = 0,
            }
        }
    }

    /// Those of the process that has crashed or is stuck, or else of the first session.
    fn take_last_calls(&mut self) -> Vec<Crossing> {
        let suspect = self.running.or(self.find(|process| process.role.session().is_some()).map(|(number, _)| number));
        let living = suspect.and_then(|number| self.processes[usize::from(number)].as_mut());
        let log = self.crashed_calls.take().or(living.map(|process| std::mem::take(&mut process.calls)));
        log.unwrap_or_default().into_calls()
    }

    /// Stops the server. To a fault of its own, this adds what its sessions wait for and the end of its log.
    pub fn add_evidence(&mut self, mut error: Error) -> Error {
        if self.logs_calls {
            let timeline = error.fact::<Timeline>().cloned().unwrap_or_default();
            error = error.with_fact(LastMoments { timeline, calls: self.take_last_calls() });
        }
        let sleepers = (0..).zip(&self.processes).filter(|(number, _)| self.running != Some(*number));
        let of_sessions =
            sleepers.filter_map(|(_, process)| process.as_ref()).filter(|own| own.role.session().is_some());
        let mut events: Vec<&str> =
            of_sessions.map(|own| own.wait_event.as_str()).filter(|name| !name.is_empty()).collect();
        events.sort_unstable();
        events.dedup();
        if self.has_fault && !events.is_empty() {
            error = error.note(format!("its sessions last waited for {}", events.join(", ")));
        }
        self.stop();
        if !self.has_fault {
            return error;
        }
        let log = self.log.last_lines();
        if let Some((_, cause)) = log.last().and_then(|line| line.split_once("FATAL:")).filter(|_| !self.is_timed) {
            return Error::new(format!("it does not start: {}", cause.trim()));
        }
        error = error.with_fact(CodeFault { stack: self.blocks.crash().unwrap_or_default() });
        error.note(format!("its log ends:\n{}", log[log.len().saturating_sub(LOG_LINES)..].join("\n")))
    }
}
