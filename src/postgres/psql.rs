//! A running `psql`, which brings libpq's URIs, `PG*` variables, password files and TLS with it.

use std::io::{self, BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::messages::Messages;

/// psql prints this line when it has run all that was sent. No answer has such a line.
const DONE: &str = "prefetchsim: done";

pub struct Psql {
    child: Child,
    replies: BufReader<ChildStdout>,
    errors: Messages,
}

impl Psql {
    /// `command` names the program and the connection. The first error ends the connection.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        command.args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]).env("PGCLIENTENCODING", "UTF8");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().expect("its output is a pipe"));
        let errors = Messages::follow(child.stderr.take().expect("its errors go to a pipe"));
        Ok(Self { child, replies, errors })
    }

    /// Sets statements going. A psql that has ended says why in [`Self::receive`].
    pub fn send(&mut self, script: &str) {
        let input = self.child.stdin.as_mut();
        let _ = input.map(|input| input.write_all(format!("{script}\n\\echo {DONE}\n").as_bytes()));
    }

    /// Nothing more will be sent.
    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Gives each line of the answer to `each`, until that breaks off. The error is the server's or psql's own message.
    pub fn receive(&mut self, mut each: impl FnMut(&str) -> ControlFlow<()>) -> Result<(), String> {
        for line in (&mut self.replies).lines() {
            let line = line.map_err(|cause| format!("cannot read psql's output: {cause}"))?;
            if line == DONE || each(&line).is_break() {
                return Ok(());
            }
        }
        let status = self.child.wait().map_err(|cause| cause.to_string())?;
        if status.success() {
            return Ok(());
        }
        let lines = self.errors.last_lines();
        let causes: Vec<&str> =
            lines.iter().map(|line| without_location(line)).filter(|line| !is_remark(line)).collect();
        match causes.join("\n").trim_start_matches("ERROR:").trim() {
            "" => Err(format!("psql has ended with {status}")),
            cause => Err(cause.into()),
        }
    }
}

/// psql puts the file and the line, or the word "error", before a message.
fn without_location(line: &str) -> &str {
    line.strip_prefix("psql:").and_then(|rest| rest.split_once(": ")).map_or(line, |(_, message)| message)
}

fn is_remark(message: &str) -> bool {
    message.starts_with("NOTICE:") || message.starts_with("WARNING:")
}

impl Drop for Psql {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
