//! A fault of a build or a server, with what it takes to mend it.

use super::page::shell_line;
use crate::base::error::Error;
use crate::base::units::Nanos;
use crate::engine::observe::{CodeFault, Crossing, CrossingKind, LastMoments};
use crate::native::{CodeAddress, SourceLine, SourceMap};
use crate::study::faults::Fault;

const CALLS_SHOWN: usize = 20;
const MESSAGES_SHOWN: usize = 8;
const FRAMES_SHOWN: usize = 8;

const CALLED_FROM: &str = ",\n      called from ";

pub struct FaultReport<'a> {
    pub fault: &'a Fault,
    source: SourceMap,
}

fn file_and_line(place: &SourceLine) -> String {
    format!("{}:{}", place.file.file_name().unwrap_or_default().display(), place.line)
}

impl<'a> FaultReport<'a> {
    pub fn new(fault: &'a Fault) -> Self {
        Self { fault, source: SourceMap::new(fault.policy.binaries().unwrap_or_default()) }
    }

    /// The first line of the error. Its remedy is for the scenario, which is not to blame if the other policy gets by.
    pub fn headline(&self) -> String {
        let text = self.fault.error.to_string();
        let first_line = text.lines().next().unwrap_or_default();
        match &self.fault.other {
            Some((other, true)) if self.fault.error.fact::<CodeFault>().is_none() => {
                let cause = first_line.split("; ").next().unwrap_or_default();
                format!("{} cannot finish a case that {other} finishes: {cause}", self.fault.policy.name)
            }
            _ => first_line.into(),
        }
    }

    pub fn place_of(&self, call: &Crossing) -> Option<String> {
        self.source.lines_at(call.site?).first().map(file_and_line)
    }

    /// The command comes last, after the `further` notes, where it is easy to copy.
    pub fn error(&self, further: impl IntoIterator<Item = String>) -> Error {
        let Fault { policy, error, other, command, .. } = self.fault;
        let text = error.to_string();
        let own_notes = text.split_once('\n').map_or(String::new(), |(_, notes)| format!("\n{notes}"));
        let calls = error.fact::<LastMoments>().map_or(&[][..], |moments| &moments.calls);
        let is_message = |call: &Crossing| call.kind == CrossingKind::Message;
        let of_other =
            other.as_ref().filter(|_| error.fact::<CodeFault>().is_some()).map(|(name, finishes)| match finishes {
                true => format!("{name} finishes this case"),
                false => format!("{name} cannot finish this case either"),
            });
        let assertions = "it was built without assertions, which may stop it nearer the cause; configure with \
                          --enable-cassert, or with meson's -Dcassert=true";
        let notes = [
            self.stack(),
            of_other,
            self.listing("its last calls were", calls, |call| !is_message(call), CALLS_SHOWN),
            self.listing("its last messages were", calls, is_message, MESSAGES_SHOWN),
            (!policy.has_assertions()).then(|| assertions.into()),
        ];
        let again = format!("to see it again: {}", shell_line(command));
        notes
            .into_iter()
            .flatten()
            .chain(further)
            .chain([again])
            .fold(Error::new(self.headline() + own_notes.as_str()), Error::note)
    }

    /// There is none if the fault lay in what a call returned.
    fn stack(&self) -> Option<String> {
        let stack = &self.fault.error.fact::<CodeFault>()?.stack;
        if !stack.iter().any(|address| self.source.has_debug_info(*address)) {
            let names: Vec<String> = self.frames(stack).filter(|_| self.fault.policy.server().is_some()).collect();
            let names = names.first().map_or(String::new(), |_| format!("it was in {}; ", names.join(CALLED_FROM)));
            return stack.first().map(|_| format!("{names}compile it with -g to get the file and the line"));
        }
        // The stand-in has no lines.
        let own = stack.iter().find(|address| !self.source.lines_at(**address).is_empty());
        let shown = if self.fault.policy.server().is_some() { stack } else { std::slice::from_ref(own?) };
        Some(format!("it was in {}", Vec::from_iter(self.frames(shown)).join(CALLED_FROM)))
    }

    fn frames(&self, stack: &[CodeAddress]) -> impl Iterator<Item = String> {
        let frames = |address: &CodeAddress| {
            let lines = self.source.lines_at(*address);
            let name = self.source.function_at(*address).filter(|_| lines.is_empty()).map(String::from);
            Vec::from_iter(lines.iter().map(|line| format!("{} at {}", line.function, file_and_line(line))).chain(name))
        };
        stack.iter().flat_map(frames).take(FRAMES_SHOWN)
    }

    fn listing(
        &self,
        title: &str,
        calls: &[Crossing],
        is_wanted: impl Fn(&Crossing) -> bool,
        most: usize,
    ) -> Option<String> {
        let mut last: Vec<&Crossing> = calls.iter().rev().filter(|call| is_wanted(call)).take(most).collect();
        last.reverse();
        let places: Vec<String> =
            last.iter().map(|call| self.place_of(call).map_or(String::new(), |place| place + "  ")).collect();
        let width = places.iter().map(String::len).max()?;
        let line = |(call, place): (&&Crossing, &String)| {
            let indent =
                if call.kind == CrossingKind::Request && self.fault.policy.build().is_some() { "  " } else { "" };
            format!("\n  {:>12}  {place:width$}{indent}{}", microseconds(call.at), with_result(call))
        };
        Some(format!("{title}:{}", String::from_iter(last.iter().zip(&places).map(line))))
    }
}

fn microseconds(time: Nanos) -> String {
    format!("{:.1} us", time.as_f64() / 1e3)
}

pub fn with_result(call: &Crossing) -> String {
    call.result.as_ref().map_or(call.text.clone(), |result| format!("{} -> {result}", call.text))
}
