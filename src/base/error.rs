//! Errors that name the file, the place and the cause.

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Why an input was refused or a run could not finish. Its text is ready to show to a user.
#[derive(Clone, Debug)]
pub struct Error {
    text: String,
    /// The dotted key of a scenario that is at fault, while the error does not yet show where that was written.
    key: Option<String>,
    /// What the layers that it has passed through know of it, each as a type of their own.
    facts: Vec<Arc<dyn Any + Send + Sync>>,
}

/// Its facts are only ever read.
impl std::panic::UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The text of an input, with the name that errors call it by.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { text: printable(&cause.to_string()), key: None, facts: Vec::new() }
    }

    /// For values that are each in range but do not go together.
    pub(crate) fn of_key(key: &str, cause: impl Display) -> Self {
        Self { key: Some(key.into()), ..Self::new(cause) }
    }

    pub(crate) fn unless(holds: bool, key: &str, cause: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::of_key(key, cause())) }
    }

    /// Its key is one of the numbered entry of a list, such as the second `join`.
    pub(crate) fn within(self, list: &str, number: usize) -> Self {
        Self { key: self.key.map(|key| format!("{list}.{number}.{key}")), ..self }
    }

    /// If it is about a key, `locate` gets that key and the cause.
    pub(crate) fn located(self, locate: impl FnOnce(&str, &str) -> Self) -> Self {
        match &self.key {
            Some(key) => locate(key, &self.text),
            None => self,
        }
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::new(format!("{}: {cause}", path.display()))
    }

    pub(crate) fn at_line(file: &str, line: u64, cause: impl Display) -> Self {
        Self::new(format!("{file}: line {line}: {cause}"))
    }

    /// Shows the line that holds `span`, and underlines it.
    pub(crate) fn at(source: &Source, span: Range<usize>, cause: impl Display) -> Self {
        let text = &source.text;
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let line = text[line_start..line_end].trim_end();
        let within = |at: usize| line.floor_char_boundary(at.saturating_sub(line_start));
        let snippet = Snippet::source(line)
            .line_start(1 + text[..line_start].matches('\n').count())
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(within(start)..within(span.end.max(start))));
        let cause = cause.to_string();
        let rendered = Renderer::plain().render(&[Level::ERROR.no_name().primary_title(&cause).element(snippet)]);
        Self::new(rendered)
    }

    /// For a scenario that the program made from this line of a user's file.
    pub(crate) fn at_location(self, location: &str) -> Self {
        Self::new(format!("{location}: {}", self.text))
    }

    /// Adds a line that says what was being done.
    pub(crate) fn note(self, note: impl Display) -> Self {
        let noted = Self::new(format!("{self}\nnote: {note}"));
        Self { facts: self.facts, ..noted }
    }

    /// With something put before its text.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        let whole = Self::new(format!("{subject}: {self}"));
        Self { facts: self.facts, ..whole }
    }

    pub(crate) fn with_fact(mut self, fact: impl Any + Send + Sync) -> Self {
        self.facts.push(Arc::new(fact));
        self
    }

    pub(crate) fn fact<T: Any>(&self) -> Option<&T> {
        self.facts.iter().find_map(|fact| fact.downcast_ref())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "{key}: {}", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl std::error::Error for Error {}

/// Messages quote their input, which must not reach a terminal as control codes.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { '\u{fffd}' } else { c }).collect()
}

/// The start of `text`, short enough to quote.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    let scored = candidates.iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), *name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// "unknown WHAT `word`", with the nearest candidate or else all of them.
pub fn unknown(what: &str, word: &str, candidates: &[&str]) -> String {
    let hint = match nearest(word, candidates) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "none is allowed here".to_owned(),
        None => format!("expected one of: {}", candidates.join(", ")),
    };
    format!("unknown {what} `{}`; {hint}", excerpt(word))
}

/// The refusal for a file from a later release.
pub fn newer_format(what: &str, found: u64, known: u64) -> String {
    format!("this {what} is in format {found}, but this prefetchsim reads only format {known}; use a newer prefetchsim")
}
