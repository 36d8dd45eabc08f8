//! A CSV file with a header, as a script or a spreadsheet saves it.

use std::io::{self, Read};

use super::text::is_spreadsheet_error;
use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::settings::{FromValue, Kind, same_word};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub struct Table<'a> {
    source: &'a Source,
    header_line: u64,
    names: csv::StringRecord,
    delimiter: u8,
    /// The text from the header on.
    body: &'a str,
}
pub struct Row<'a> {
    table: &'a Table<'a>,
    line: u64,
    record: csv::StringRecord,
}

/// The number and the text of the first line that has a column of this name.
pub fn find_header<'a>(source: &'a Source, column: &str) -> Option<(usize, &'a str)> {
    let has_column =
        |line: &str| line.split(DELIMITERS).any(|name| same_word(name.trim_matches(['"', ' ', '#']), column));
    source.text.lines().enumerate().find(|(_, line)| line.contains(DELIMITERS) && has_column(line))
}

impl<'a> Table<'a> {
    /// What stands above the header, which is known by `column`, is passed over.
    pub fn parse(source: &'a Source, column: &str) -> Result<Self> {
        let missing = || Error::new(format!("{}: there is no header with a `{column}` column", source.name));
        let (above, header) = find_header(source, column).ok_or_else(missing)?;
        let delimiter = DELIMITERS.into_iter().max_by_key(|delimiter| header.matches(*delimiter).count());
        let start: usize = source.text.split_inclusive('\n').take(above).map(str::len).sum();
        let mut table = Self {
            source,
            header_line: above as u64 + 1,
            names: csv::StringRecord::new(),
            delimiter: delimiter.unwrap_or(',') as u8,
            body: source.text[start..].trim_start_matches('#'),
        };
        let names = table.reader().headers().map_err(|cause| table.error(&cause.to_string()))?.clone();
        table.names = names;
        let is_repeated = |name: &&str| table.names().filter(|other| same_word(other, name)).count() > 1;
        if let Some(name) = table.names().find(is_repeated) {
            return Err(table.error(&format!("two columns are called `{}`", excerpt(name))));
        }
        if table.rows().next().is_none() { Err(table.error("no rows follow the header")) } else { Ok(table) }
    }

    fn reader(&self) -> csv::Reader<WithoutComments<'a>> {
        let mut builder = csv::ReaderBuilder::new();
        builder
            .delimiter(self.delimiter)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(WithoutComments { lines: self.body.split_inclusive('\n'), rest_of_line: &[] })
    }

    pub fn error(&self, cause: &str) -> Error {
        Error::at_line(&self.source.name, self.header_line, cause)
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|other| same_word(other, name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter(|name| !name.is_empty())
    }

    pub fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    pub fn require(&self, names: &[&str]) -> Result<()> {
        let missing = names.iter().find(|name| !self.has(name));
        missing.map_or(Ok(()), |name| Err(self.error(&format!("the header has no `{name}` column"))))
    }

    /// They are read one at a time. Comments, empty rows and repeats of the header are passed over.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        let line_of = |position: Option<&csv::Position>| self.header_line - 1 + position.map_or(1, csv::Position::line);
        let rows = self.reader().into_records().map(move |record| {
            let record = record.map_err(|cause| Error::at_line(&self.source.name, line_of(cause.position()), cause))?;
            let row = Row { table: self, line: line_of(record.position()), record };
            if row.record.iter().skip(self.names.len()).any(|extra| !extra.is_empty()) {
                return Err(row.error("the row has more fields than the header; is there a decimal comma?"));
            }
            Ok(row)
        });
        rows.filter(|row| {
            !row.as_ref().is_ok_and(|row| row.record.iter().all(str::is_empty) || row.record == self.names)
        })
    }
}

/// A comment becomes an empty row, so that the lines keep their numbers.
struct WithoutComments<'a> {
    lines: std::str::SplitInclusive<'a, char>,
    rest_of_line: &'a [u8],
}

impl Read for WithoutComments<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest_of_line.is_empty() {
            let line = self.lines.next().unwrap_or_default().as_bytes();
            self.rest_of_line = if line.starts_with(b"#") && !is_spreadsheet_error(line) { b" \n" } else { line };
        }
        self.rest_of_line.read(buffer)
    }
}

impl Row<'_> {
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_line(&self.table.source.name, self.line, cause)
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// The text of a row that has nothing but its first field.
    pub fn lone_field(&self) -> Option<&str> {
        self.record.get(0).filter(|_| self.record.iter().skip(1).all(str::is_empty))
    }

    pub fn place(&self) -> String {
        format!("{}: line {}", self.table.source.name, self.line)
    }

    /// `None` if the column is missing or the field is empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.record.get(self.table.column(name)?).filter(|text| !text.is_empty())
    }

    pub fn optional<T: FromValue>(&self, name: &str, kind: Kind) -> Result<Option<T>> {
        let parse = |text| {
            kind.parse(text).map_err(|cause| self.error(format!("`{name}` cannot be `{}`: {cause}", excerpt(text))))
        };
        Ok(self.text(name).map(parse).transpose()?.as_ref().map(T::from_value))
    }

    pub fn required<T: FromValue>(&self, name: &str, kind: Kind) -> Result<T> {
        self.optional(name, kind)?.ok_or_else(|| self.error(format!("`{name}` is empty")))
    }
}
