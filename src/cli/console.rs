//! Results go to standard output; progress, warnings and errors to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::base::error::{Error, Result, printable};
use crate::report::page::Page;
use crate::scenario::Loader;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Markdown,
    Json,
}

impl Format {
    pub fn print<T: Serialize>(self, page: impl FnOnce() -> Page, json: impl FnOnce() -> T) -> Result<()> {
        match self {
            Self::Table => print(&page().text(width())),
            Self::Markdown => print(&page().markdown()),
            Self::Json => print_json(&json()),
        }
    }
}

/// A reader that has gone away, as `head` does, is not an error.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(format!("standard output: {cause}"))),
        _ => Ok(()),
    }
}

pub fn print(text: &str) -> Result<()> {
    print_with(|out| out.write_all(text.as_bytes()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub fn remark(text: impl Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn show_warnings(loader: &Loader) {
    loader.take_warnings().iter().for_each(|warning| remark(format!("warning: {}", printable(warning))));
}

pub fn show_messages_of_builds(loader: &Loader) {
    for (folder, messages) in loader.messages_of_builds() {
        for (line, message) in messages {
            let place = line.map_or(String::new(), |line| format!(" at line {line}"));
            remark(printable(&format!("warning: the read stream of {} said{place}: {message}", folder.display())));
        }
    }
}

/// Runs a search. The warnings about the user's inputs come first. Those about the cases that it makes are dropped.
pub fn searching<T>(loader: &Loader, search: impl FnOnce() -> T) -> T {
    show_warnings(loader);
    let found = search();
    loader.take_warnings();
    found
}

/// In a pipe, tables are never cut.
pub fn width() -> usize {
    let from_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    let from_variable = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    from_variable.or_else(from_terminal).map_or(usize::MAX, |width: usize| width.max(20))
}

/// Shown only on a terminal. Without a total it is a counter.
pub fn progress(what: &str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => format!("{{wide_bar}} {{pos}}/{{len}} {what}, {{eta}} left"),
        None => format!("{{human_pos}} {what}, {{elapsed}}"),
    };
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}
