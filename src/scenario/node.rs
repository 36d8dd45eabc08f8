//! A TOML tree in which every key and value knows where it was written.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use toml::de::{DeTable, DeValue};

use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::limits;

/// A file, or a piece of the command line.
#[derive(Debug)]
pub struct Document {
    pub source: Source,
    /// What its paths are relative to. A built-in document has none, and names built-in files.
    pub folder: Option<PathBuf>,
    pub is_command_line: bool,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub document: Arc<Document>,
    span: Range<usize>,
}

impl Origin {
    fn of_argument(flag: &str, argument: &str) -> Self {
        let source = Source { name: flag.into(), text: argument.into() };
        Self {
            document: Arc::new(Document { source, folder: Some(PathBuf::new()), is_command_line: true }),
            span: 0..argument.len(),
        }
    }

    /// Another part of the same document.
    pub fn within(&self, span: Range<usize>) -> Self {
        Self { document: self.document.clone(), span }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::at(&self.document.source, self.span.clone(), cause)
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
        let document = Arc::new(Document { source, folder: folder.map(Path::to_owned), is_command_line: false });
        let table = DeTable::parse(&document.source.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let typed = document.source.text.get(span.clone()).unwrap_or_default();
            let hint = match typed.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
                unit if !unit.is_empty() && unit.len() < typed.len() => {
                    "; a value with a unit needs quotes, as in \"100us\"".into()
                }
                word if error.message().contains("must be quoted") => format!("; write \"{}\"", excerpt(word)),
                _ => String::new(),
            };
            Error::at(&document.source, span, format!("{}{hint}", error.message()))
        })?;
        convert(&DeValue::Table(table.into_inner()), 0..0, &document, 0, 0)
    }

    /// The value in a command-line argument, from `offset` on. What is not TOML is taken as a string.
    pub fn from_argument(flag: &str, argument: &str, offset: usize) -> Result<Self> {
        let Origin { document, .. } = Origin::of_argument(flag, argument);
        let text = argument[offset..].trim();
        let span = argument.trim_end().len().saturating_sub(text.len())..argument.len();
        match DeValue::parse(text) {
            Ok(value) if !value.get_ref().is_datetime() => {
                convert(value.get_ref(), value.span(), &document, span.start, 0)
            }
            Err(error) if text.starts_with(['[', '{']) => {
                let cause = format!("{}; inside [ ] and {{ }}, words and units need quotes", error.message());
                Err(Origin { document, span }.error(cause))
            }
            _ => Ok(Self { data: Data::Scalar(text.into()), origin: Origin { document, span } }),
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

    /// A whole command-line argument, as a string.
    pub fn word(flag: &str, argument: &str) -> Self {
        Self { data: Data::Scalar(argument.into()), origin: Origin::of_argument(flag, argument) }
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

    /// The node at a dotted path, or else the deepest one on the way there.
    pub fn closest(&self, path: &str) -> &Self {
        path.split('.').try_fold(self, |node, key| node.get(key).ok_or(node)).unwrap_or_else(|node| node)
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Data::Table(entries) = &mut self.data else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?).node)
    }

    /// Puts `value` at a dotted path, making tables on the way.
    pub fn set(&mut self, path: &str, key_origin: &Origin, value: Self) {
        let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let empty = || Self { data: Data::Table(Vec::new()), origin: key_origin.clone() };
        if !matches!(self.data, Data::Table(_)) {
            *self = empty();
        }
        let Data::Table(entries) = &mut self.data else { return };
        let place = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            entries.push(Entry { key: key.to_owned(), key_origin: key_origin.clone(), node: empty() });
            entries.len() - 1
        });
        match rest {
            Some(rest) => entries[place].node.set(rest, key_origin, value),
            None => entries[place].node = value,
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

fn convert(value: &DeValue, span: Range<usize>, document: &Arc<Document>, shift: usize, depth: usize) -> Result<Node> {
    let origin_of =
        |span: Range<usize>| Origin { document: document.clone(), span: span.start + shift..span.end + shift };
    let origin = origin_of(span);
    if depth > limits::NESTING {
        return Err(origin.error(format!("tables and lists are nested over {} deep", limits::NESTING)));
    }
    let child = |value: &toml::Spanned<DeValue>| convert(value.get_ref(), value.span(), document, shift, depth + 1);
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

/// The value of a dotted key, or null if the tree lacks it.
pub fn value_at<'a>(tree: &'a Json, key: &str) -> &'a Json {
    key.split('.').fold(tree, |table, name| &table[name])
}

/// A value as TOML on one line, with a string's quotes left off at the top.
pub fn value_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        other => inline_toml(other),
    }
}

pub fn inline_toml(value: &Json) -> String {
    toml::Value::try_from(value).map_or_else(|_| value.to_string(), |value| value.to_string())
}
