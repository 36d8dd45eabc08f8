//! A TOML tree in which every key and value knows where it was written.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use toml::de::{DeTable, DeValue};

use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::limits;
use crate::scenario::FileName;

/// A file, or a piece of the command line.
#[derive(Debug)]
pub struct Input {
    pub source: Source,
    /// What its paths are relative to. A built-in input has none, and names built-in files.
    pub folder: Option<PathBuf>,
    /// Only what the user has typed on the command line may name native code.
    pub is_command_line: bool,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub input: Arc<Input>,
    span: Range<usize>,
}

impl Origin {
    /// For a tree that the program has made. It has no text for an error to show.
    pub fn generated(is_command_line: bool) -> Self {
        let source = Source { name: String::new(), text: String::new() };
        Self { input: Arc::new(Input { source, folder: Some(PathBuf::new()), is_command_line }), span: 0..0 }
    }

    pub fn of_argument(flag: &str, argument: &str) -> Self {
        let source = Source { name: flag.into(), text: argument.into() };
        Self {
            input: Arc::new(Input { source, folder: Some(PathBuf::new()), is_command_line: true }),
            span: 0..argument.len(),
        }
    }

    /// Another part of the same input.
    pub fn within(&self, span: Range<usize>) -> Self {
        Self { input: self.input.clone(), span }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        let source = &self.input.source;
        if source.text.is_empty() { Error::new(cause) } else { Error::at(source, self.span.clone(), cause) }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub data: Data,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Data {
    /// A string, number or boolean.
    Scalar(Json),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_origin: Origin,
    pub node: Node,
}

impl Node {
    pub fn parse(source: Source, folder: Option<&Path>) -> Result<Self> {
        let input = Arc::new(Input { source, folder: folder.map(Path::to_owned), is_command_line: false });
        let table = DeTable::parse(&input.source.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let typed = input.source.text.get(span.clone()).unwrap_or_default();
            let hint = match typed.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
                unit if !unit.is_empty() && unit.len() < typed.len() => {
                    "; a value with a unit needs quotes, as in \"100us\"".into()
                }
                word if error.message().contains("must be quoted") => format!("; write \"{}\"", excerpt(word)),
                _ => String::new(),
            };
            Error::at(&input.source, span, format!("{}{hint}", error.message()))
        })?;
        convert(&DeValue::Table(table.into_inner()), 0..0, &input, 0, 0)
    }

    /// The value in a command-line argument, from `offset` on. What is not TOML is taken as a string.
    pub fn from_argument(flag: &str, argument: &str, offset: usize) -> Result<Self> {
        let Origin { input, .. } = Origin::of_argument(flag, argument);
        let text = argument[offset..].trim();
        let span = argument.trim_end().len().saturating_sub(text.len())..argument.len();
        match DeValue::parse(text) {
            Ok(value) if !value.get_ref().is_datetime() => {
                convert(value.get_ref(), value.span(), &input, span.start, 0)
            }
            Err(error) if text.starts_with(['[', '{']) => {
                let cause = format!("{}; inside [ ] and {{ }}, words and units need quotes", error.message());
                Err(Origin { input, span }.error(cause))
            }
            _ => Ok(Self { data: Data::Scalar(text.into()), origin: Origin { input, span } }),
        }
    }

    /// A tree that the program has made.
    pub fn from_json(value: &Json, origin: &Origin) -> Self {
        let entry = |(key, value): (&String, &Json)| Entry {
            key: key.clone(),
            key_origin: origin.clone(),
            node: Self::from_json(value, origin),
        };
        let data = match value {
            Json::Array(items) => Data::List(items.iter().map(|item| Self::from_json(item, origin)).collect()),
            Json::Object(table) => Data::Table(table.iter().map(entry).collect()),
            scalar => Data::Scalar(scalar.clone()),
        };
        Self { data, origin: origin.clone() }
    }

    pub fn empty_table(origin: &Origin) -> Self {
        Self { data: Data::Table(Vec::new()), origin: origin.clone() }
    }

    pub fn with(&self, data: Data) -> Self {
        Self { data, origin: self.origin.clone() }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        self.origin.error(cause)
    }

    /// The entries of a table. Any other node has none.
    pub fn entries(&self) -> &[Entry] {
        if let Data::Table(entries) = &self.data { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    /// A list's items. Anything else stands for a list of one.
    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { std::slice::from_ref(self) }
    }

    /// The node at a dotted path, or else the deepest one on the way there. Items are numbered from 1.
    pub fn closest(&self, path: &str) -> &Self {
        let mut node = self;
        for key in path.split('.') {
            let child = match key.parse::<usize>() {
                Ok(number) => node.items().get(number.wrapping_sub(1)),
                Err(_) => node.get(key),
            };
            let Some(child) = child else { break };
            node = child;
        }
        node
    }

    /// Makes an error about one of its keys point at that.
    pub fn locate(&self, error: Error) -> Error {
        error.located(|key, cause| self.closest(key).error(cause))
    }

    /// A path is relative to the file that names it.
    pub fn file_name(&self) -> FileName {
        let written = self.text().unwrap_or_default();
        let within = |folder: &PathBuf| if written == "-" { PathBuf::from("-") } else { folder.join(&written) };
        FileName { path: self.origin.input.folder.as_ref().map(within), written }
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Data::Table(entries) = &mut self.data else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?).node)
    }

    /// Puts `value` at a dotted path, making tables on the way.
    pub fn set(&mut self, path: &str, key_origin: &Origin, value: Self) {
        let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let empty = || Self::empty_table(key_origin);
        if !matches!(self.data, Data::Table(_)) {
            *self = empty();
        }
        let Data::Table(entries) = &mut self.data else { return };
        let index = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            entries.push(Entry { key: key.to_owned(), key_origin: key_origin.clone(), node: empty() });
            entries.len() - 1
        });
        match rest {
            Some(rest) => entries[index].node.set(rest, key_origin, value),
            None => entries[index].node = value,
        }
    }

    /// A scalar as it would be typed, without quotes.
    pub fn text(&self) -> Option<String> {
        match &self.data {
            Data::Scalar(Json::String(text)) => Some(text.clone()),
            Data::Scalar(other) => Some(other.to_string()),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Json {
        match &self.data {
            Data::Scalar(scalar) => scalar.clone(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Table(entries) => Json::Object(entries.iter().map(|e| (e.key.clone(), e.node.to_json())).collect()),
        }
    }
}

fn convert(value: &DeValue, span: Range<usize>, input: &Arc<Input>, shift: usize, depth: usize) -> Result<Node> {
    let origin_of = |span: Range<usize>| Origin { input: input.clone(), span: span.start + shift..span.end + shift };
    let origin = origin_of(span);
    if depth > limits::NESTING {
        return Err(origin.error(format!("tables and lists are nested over {} deep", limits::NESTING)));
    }
    let child = |value: &toml::Spanned<DeValue>| convert(value.get_ref(), value.span(), input, shift, depth + 1);
    let data = match value {
        DeValue::String(text) => Data::Scalar(text.as_ref().into()),
        DeValue::Boolean(on) => Data::Scalar((*on).into()),
        DeValue::Integer(number) => {
            let whole =
                i128::from_str_radix(number.as_str(), number.radix()).ok().and_then(serde_json::Number::from_i128);
            Data::Scalar(whole.ok_or_else(|| origin.error("this number is too large"))?.into())
        }
        DeValue::Float(number) => {
            let finite = number.as_str().parse().ok().and_then(serde_json::Number::from_f64);
            Data::Scalar(finite.ok_or_else(|| origin.error("expected a finite number"))?.into())
        }
        DeValue::Datetime(date) => Data::Scalar(date.to_string().into()),
        DeValue::Array(items) => Data::List(items.iter().map(child).collect::<Result<_>>()?),
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, value)| {
                Ok(Entry { key: key.get_ref().to_string(), key_origin: origin_of(key.span()), node: child(value)? })
            });
            Data::Table(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Node { data, origin })
}
