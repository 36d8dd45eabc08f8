//! A report as paragraphs and tables, which can be set as plain text of any width, as Markdown or as HTML.

use html_escape::encode_text;
use textwrap::core::display_width;

use super::plot::Figure;
use crate::base::error::{Result, printable};

pub struct TextTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// This many columns at the left name the row. They are set flush left, and repeated if the table is cut.
    pub label_columns: usize,
}

impl TextTable {
    pub fn new<T: ToString>(header: impl IntoIterator<Item = T>, label_columns: usize) -> Self {
        Self { header: header.into_iter().map(|title| title.to_string()).collect(), rows: Vec::new(), label_columns }
    }
}

enum Block {
    Heading(String),
    Paragraph(String),
    /// A name and what is said of it.
    Items(Vec<(String, String)>),
    Table(TextTable),
    /// A shell command, as its words.
    Command(Vec<String>),
    Code(String),
    /// A picture, which only HTML shows.
    Picture(Figure),
}

#[derive(Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.0.push(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.0.push(Block::Paragraph(text.into()));
    }

    pub fn items(&mut self, items: impl IntoIterator<Item = (String, String)>) {
        let items: Vec<_> = items.into_iter().collect();
        if !items.is_empty() {
            self.0.push(Block::Items(items));
        }
    }

    pub fn table(&mut self, table: TextTable) {
        self.0.push(Block::Table(table));
    }

    pub fn command(&mut self, words: Vec<String>) {
        self.0.push(Block::Command(words.iter().map(|word| shell_word(word)).collect()));
    }

    pub fn code(&mut self, text: String) {
        self.0.push(Block::Code(text));
    }

    pub fn picture(&mut self, figure: Figure) {
        self.0.push(Block::Picture(figure));
    }

    /// The first heading is the page's title.
    pub fn html(&self) -> Result<String> {
        let block = |(index, block): (usize, &Block)| {
            Ok(match block {
                Block::Heading(text) => {
                    format!("<h{0}>{1}</h{0}>\n", if index == 0 { 1 } else { 2 }, encode_text(text))
                }
                Block::Paragraph(text) => format!("<p>{}</p>\n", encode_text(text)),
                Block::Items(items) => {
                    let separator = |name: &str| if name.ends_with('?') { "<br>" } else { ": " };
                    items
                        .iter()
                        .map(|(name, text)| {
                            format!(
                                "<p><strong>{}</strong>{}{}</p>\n",
                                encode_text(name),
                                separator(name),
                                encode_text(text)
                            )
                        })
                        .collect()
                }
                Block::Table(table) => {
                    let row = |tag: &str, cells: &[String]| {
                        let class = |n: usize| if n < table.label_columns { " class=\"words\"" } else { "" };
                        let cells = cells
                            .iter()
                            .enumerate()
                            .map(|(n, cell)| format!("<{tag}{}>{}</{tag}>", class(n), encode_text(cell)));
                        format!("<tr>{}</tr>\n", cells.collect::<String>())
                    };
                    let rows: String = table.rows.iter().map(|cells| row("td", cells)).collect();
                    format!("<table>\n{}{rows}</table>\n", row("th", &table.header))
                }
                Block::Command(words) => format!("<pre>{}</pre>\n", encode_text(&words.join(" "))),
                Block::Code(text) => format!("<pre>{}</pre>\n", encode_text(text)),
                Block::Picture(figure) => figure.svg()?,
            })
        };
        self.0.iter().enumerate().map(block).collect()
    }

    fn written_blocks(&self) -> impl Iterator<Item = &Block> {
        self.0.iter().filter(|block| !matches!(block, Block::Picture(_)))
    }

    pub fn text(&self, width: usize) -> String {
        let fill = |text: &str, indent: &str| {
            let options = textwrap::Options::new(width.min(100)).subsequent_indent(indent);
            textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
        };
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("{}{}\n", fill(text, ""), "-".repeat(display_width(text).min(width))),
            Block::Paragraph(text) => fill(text, ""),
            Block::Items(items) => {
                items.iter().map(|(name, text)| fill(&format!("{name}{} {text}", colon(name)), "    ")).collect()
            }
            Block::Table(table) => text_table(table, width),
            Block::Command(words) => continued_lines(words, width),
            Block::Code(text) => indented(text, "  "),
            Block::Picture(_) => String::new(),
        };
        self.written_blocks().map(block).collect::<Vec<_>>().join("\n")
    }

    pub fn markdown(&self) -> String {
        let row = |cells: &[String]| {
            format!("| {} |\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
        };
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("### {}\n", escape(text)),
            Block::Paragraph(text) => escape(text) + "\n",
            Block::Items(items) => items
                .iter()
                .map(|(name, text)| format!("- **{}**{} {}\n", escape(name), colon(name), escape(text)))
                .collect(),
            Block::Table(table) => {
                let rule: String =
                    (0..table.header.len()).map(|n| if n < table.label_columns { "---|" } else { "---:|" }).collect();
                format!(
                    "{}|{rule}\n{}",
                    row(&table.header),
                    table.rows.iter().map(|cells| row(cells)).collect::<String>()
                )
            }
            Block::Command(words) => format!("    {}\n", words.join(" ")),
            // The comment keeps the listing from continuing a list before it.
            Block::Code(text) => format!("<!-- -->\n\n{}", indented(text, "    ")),
            Block::Picture(_) => String::new(),
        };
        self.written_blocks().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn colon(name: &str) -> &'static str {
    if name.ends_with('?') { "" } else { ":" }
}

fn indented(code: &str, indent: &str) -> String {
    let lines = code.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| format!("{indent}{}\n", printable(&line.replace('\t', "    ")))).collect()
}

pub fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// `word`, quoted if a shell would not take it as it is.
fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=+:".contains(c));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        // An underscore inside a word is no emphasis, and settings have many.
        let is_inside_word =
            || text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_inside_word() => escaped.push(c),
            '|' | '*' | '_' | '`' | '[' | ']' | '\\' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A table that is too wide is cut into several, one under the other.
fn text_table(table: &TextTable, width: usize) -> String {
    let lines = || std::iter::once(&table.header).chain(&table.rows);
    let widths: Vec<usize> =
        (0..table.header.len()).map(|n| lines().map(|cells| display_width(&cells[n])).max().unwrap_or(0)).collect();
    let labels: Vec<usize> = (0..table.label_columns).collect();
    let mut parts = vec![labels.clone()];
    for column in table.label_columns..widths.len() {
        let last = parts.len() - 1;
        if parts[last].len() > labels.len()
            && parts[last].iter().map(|n| widths[*n] + 2).sum::<usize>() + widths[column] > width
        {
            parts.push([&labels[..], &[column]].concat());
        } else {
            parts[last].push(column);
        }
    }
    let line = |columns: &[usize], cells: &[String]| {
        let padded = columns.iter().map(|n| {
            let padding = " ".repeat(widths[*n] - display_width(&cells[*n]));
            if *n < table.label_columns { format!("{}{padding}", cells[*n]) } else { format!("{padding}{}", cells[*n]) }
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    parts
        .iter()
        .map(|columns| lines().map(|cells| line(columns, cells)).collect::<String>())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Breaks only before a flag, so that the command can still be pasted.
fn continued_lines(words: &[String], width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words.chunk_by(|flag, _| flag.starts_with("--")).map(|words| words.join(" ")) {
        match lines.last_mut() {
            Some(line) if display_width(line) + display_width(&word) + 3 <= width => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("    {word}")),
            None => lines.push(format!("  {word}")),
        }
    }
    lines.join(" \\\n") + "\n"
}
