//! A CSV file with a header, as a script or a spreadsheet saves it.

use super::text::is_spreadsheet_error;
use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::settings::{FromValue, Kind, same_word};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub struct Table<'a> {
    source: &'a Source,
    header_line: u64,
    names: csv::StringRecord,
    records: Vec<(u64, csv::StringRecord)>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table<'a>,
    line: u64,
    record: &'a csv::StringRecord,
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
        let mut lines = source.text.split_inclusive('\n').skip(above);
        let first = lines.next().unwrap_or_default().trim_start_matches('#');
        // A comment becomes an empty row, so that the lines keep their numbers.
        let is_comment = |line: &str| line.starts_with('#') && !is_spreadsheet_error(line.as_bytes());
        let body: String =
            [first].into_iter().chain(lines.map(|line| if is_comment(line) { " \n" } else { line })).collect();
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter.unwrap_or(',') as u8).flexible(true).trim(csv::Trim::All);
        let mut reader = builder.from_reader(body.as_bytes());
        let line_of = |position: Option<&csv::Position>| above as u64 + position.map_or(1, csv::Position::line);
        let unreadable = |cause: csv::Error| Error::at_line(&source.name, line_of(cause.position()), cause);
        let (names, mut records) = (reader.headers().map_err(unreadable)?.clone(), Vec::new());
        for record in reader.records() {
            let record = record.map_err(unreadable)?;
            let line = line_of(record.position());
            if record.iter().skip(names.len()).any(|extra| !extra.is_empty()) {
                let cause = "the row has more fields than the header; is there a decimal comma?";
                return Err(Error::at_line(&source.name, line, cause));
            }
            if !record.iter().all(str::is_empty) && record != names {
                records.push((line, record));
            }
        }
        let table = Self { source, header_line: line_of(None), names, records };
        let is_repeated = |name: &&str| table.names().filter(|other| same_word(other, name)).count() > 1;
        if let Some(name) = table.names().find(is_repeated) {
            return Err(table.error(&format!("two columns are called `{}`", excerpt(name))));
        }
        if table.records.is_empty() { Err(table.error("no rows follow the header")) } else { Ok(table) }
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

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records.iter().map(|(line, record)| Row { table: self, line: *line, record })
    }
}

impl<'a> Row<'a> {
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_line(&self.table.source.name, self.line, cause)
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// The text of a row that has nothing but its first field.
    pub fn lone_field(&self) -> Option<&'a str> {
        self.record.get(0).filter(|_| self.record.iter().skip(1).all(str::is_empty))
    }

    pub fn place(&self) -> String {
        format!("{}: line {}", self.table.source.name, self.line)
    }

    /// `None` if the column is missing or the field is empty.
    pub fn text(&self, name: &str) -> Option<&'a str> {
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
