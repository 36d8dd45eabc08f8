//! Index traces, as `capture`, psql, `\copy` and spreadsheets write them. `docs/queries.md` describes the format.

use std::io::{BufReader, Read};
use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::trace_columns::Columns;
use super::trace_values as values;
use crate::base::block_set::BlockSet;
use crate::base::error::{Error, Result, excerpt, newer_format};
use crate::base::input::rows::{self, Line, RowReader};
use crate::base::units::{Block, LAST_BLOCK, size_text};
use crate::base::{limits, memory};
use crate::workload::Trace;

pub const FORMAT: u64 = 1;
pub const SIGNATURE: &str = "# prefetchsim trace format";
pub const INNER_PAGES: &str = "# inner_pages:";

/// Inner pages are numbered after the leaves, and need room.
const LAST_LEAF: Block = 4_000_000_000;
/// Reading stops after this many lines in a row without an entry.
const MAX_IDLE_LINES: u64 = 10_000;

/// Also returns warnings.
pub fn read(name: &str, input: impl Read) -> Result<(Trace, Vec<String>)> {
    let mut reader = RowReader::new(name, BufReader::with_capacity(1 << 16, input), None, 0);
    let (mut parser, mut last_entry) = (Parser::default(), (0, 0));
    while let Some(line) = reader.next_line(&mut parser.fields)? {
        let number = reader.line;
        parser.line = number;
        parser.take(line, &reader.text).map_err(|cause| Error::at_line(name, parser.line, cause))?;
        if parser.trace.blocks.len() > last_entry.0 {
            last_entry = (parser.trace.blocks.len(), number);
        }
        if number - last_entry.1 > MAX_IDLE_LINES {
            return Err(Error::at_line(
                name,
                number,
                format!("{MAX_IDLE_LINES} lines without an entry; is this a trace?"),
            ));
        }
        if parser.trace.leaves.len() == parser.trace.leaves.capacity() {
            let grown_bytes = size_of_val(&parser.trace.leaves[..]) as u64;
            memory::check("this trace", 2 * grown_bytes).map_err(|cause| Error::at_line(name, number, cause))?;
        }
        if reader.bytes_read > limits::TRACE_BYTES || parser.trace.blocks.len() as u64 > limits::LISTED_ROWS {
            let limit = format!("{} entries and {}", limits::LISTED_ROWS, size_text(limits::TRACE_BYTES));
            return Err(Error::at_line(name, number, format!("a trace is limited to {limit}")));
        }
    }
    parser.finish().map_err(|cause| Error::new(format!("{name}: {cause}")))
}

/// Refuses blocks that are spread so widely that a run's tables of pages would not fit in memory.
pub fn check_spread(blocks: impl Iterator<Item = Block>) -> Result<(), String> {
    match blocks.map(|block| block / limits::REGION_PAGES).collect::<BlockSet>().count()
        * u64::from(limits::REGION_PAGES)
    {
        0..=limits::PAGES => Ok(()),
        _ => Err(format!("the blocks are spread over more than the limit of {} pages", limits::PAGES)),
    }
}

/// A line above the data, which may turn out to be the header.
struct Heading {
    line: u64,
    names: Vec<String>,
    by_spaces: bool,
}

#[derive(Default)]
struct Parser {
    line: u64,
    fields: Vec<Range<usize>>,
    heading: Option<Heading>,
    /// The number and the text of each line since the header that was taken for a remark. Without a header, the last.
    remarks: Vec<(u64, String)>,
    has_header: bool,
    warnings: Vec<String>,
    columns: Option<Columns>,
    trace: Trace,
    seen_leaves: BlockSet,
    /// The entries that psql's footers have accounted for.
    counted: Option<usize>,
}

impl Parser {
    fn take(&mut self, line: Line, text: &[u8]) -> Result<(), String> {
        match line {
            Line::Row => self.take_row(text),
            Line::Blank => Ok(()),
            Line::Comment => {
                // numpy and gnuplot write the header as a comment.
                let comment = String::from_utf8_lossy(text.trim_ascii());
                let mut words =
                    comment[1..].split([',', ';', '\t', '|', ' ']).filter(|word| !word.is_empty()).peekable();
                if words.peek().is_none() || !words.all(|word| Columns::is_header(&[word.into()])) {
                    return self.take_comment(&comment);
                }
                let header = comment[1..].as_bytes();
                rows::split(header, None, &mut self.fields);
                self.take_row(header)
            }
            Line::Footer(counted) => {
                let entries = self.trace.blocks.len();
                rows::check_footer(counted, entries - self.counted.replace(entries).unwrap_or(0))
            }
        }
    }

    fn take_row(&mut self, line: &[u8]) -> Result<(), String> {
        let by_spaces = rows::split_at_spaces(line, &mut self.fields);
        if self.columns.is_some() && !by_spaces && self.take_entry(line).is_ok() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(line.trim_ascii());
        if is_timing(&text) {
            return Ok(());
        }
        let names: Vec<String> = self.fields.iter().map(|f| String::from_utf8_lossy(&line[f.clone()]).into()).collect();
        let is_value = |field: &String| field.trim_start_matches(['(', '-']).starts_with(|c: char| c.is_ascii_digit());
        let numbers = names.iter().filter(|field| is_value(field)).count();
        let is_entry = match &self.heading {
            Some(heading) if heading.names.len() == names.len() && Columns::is_header(&heading.names) => {
                !heading.by_spaces && !Columns::is_header(&names) || numbers > 0
            }
            // Empty fields at a line's end are not among its names.
            Some(heading) if heading.names.len() > names.len() && Columns::is_header(&heading.names) && !by_spaces => {
                numbers > 0 && names.iter().any(|name| values::block(name.as_bytes()).is_some())
            }
            _ if names.iter().any(|name| name.starts_with('(') && values::block(name.as_bytes()).is_some())
                && !by_spaces =>
            {
                true
            }
            _ => is_value(&names[0]) && 2 * numbers >= names.len(),
        };
        match &self.columns {
            None if is_entry => {
                self.columns = Some(self.choose_columns(&names)?);
                self.check_remarks()?;
            }
            None => {
                // A line of units or remarks may stand between a header and its data.
                let keeps_header = self.heading.as_ref().is_some_and(|heading| Columns::is_header(&heading.names));
                if Columns::is_header(&names) || !keeps_header {
                    self.remarks.clear();
                }
                if !Columns::is_header(&names) {
                    self.remarks.push((self.line, text.into_owned()));
                }
                if Columns::is_header(&names) || !keeps_header {
                    self.heading = Some(Heading { line: self.line, names, by_spaces });
                }
                return Ok(());
            }
            // psql's timing after its footer, or the header of a second listing.
            Some(_)
                if numbers < names.len() && self.counted == Some(self.trace.blocks.len()) && !is_value(&names[0]) =>
            {
                return Ok(());
            }
            Some(_) if self.heading.as_ref().is_some_and(|heading| heading.names == names) => return Ok(()),
            Some(_) => {}
        }
        self.take_entry(line)
    }

    /// A damaged first entry looks like a remark, so one that could be an entry is refused.
    fn check_remarks(&mut self) -> Result<(), String> {
        let is_title = |line: u64, text: &str| {
            let is_block =
                |word: &str| values::block(word.trim_matches(['~', '?', ',', ';', '"']).as_bytes()).is_some();
            line + 1 < self.line || !text.split_whitespace().any(is_block)
        };
        for (line, text) in std::mem::take(&mut self.remarks) {
            let is_harmless = if self.has_header { !text.contains(char::is_numeric) } else { is_title(line, &text) };
            if !is_harmless {
                self.line = line;
                return Err(format!(
                    "`{}` is not an entry; mend it, or begin it with # if it is a remark",
                    excerpt(&text)
                ));
            }
            if self.has_header {
                self.warnings.push(format!("line {line}: `{}` is not an entry, and is passed over", excerpt(&text)));
            }
        }
        Ok(())
    }

    fn choose_columns(&mut self, first_row: &[String]) -> Result<Columns, String> {
        let columns = match &self.heading {
            Some(Heading { line, names, by_spaces }) if !by_spaces || names.len() == first_row.len() => {
                if Columns::is_header(names) {
                    self.has_header = true;
                    Columns::from_header(names).inspect_err(|_| self.line = *line)?
                } else if names.len() == first_row.len()
                    && (names.len() > 1
                        || !first_row[0].starts_with('(')
                            && !Columns::could_hold_blocks(&names[0])
                            && is_name(&names[0]))
                    && (!by_spaces || names.iter().all(|name| is_name(name)))
                {
                    self.line = *line;
                    return Err(format!(
                        "the header needs a `block` or `ctid` column, and has `{}`",
                        excerpt(&names.join(", "))
                    ));
                } else {
                    Columns::from_first_row(first_row)?
                }
            }
            _ => Columns::from_first_row(first_row)?,
        };
        if columns.leaf_cached.is_some() && columns.leaf.is_none() {
            return Err("a `leaf_cached` column needs a `leaf` column".into());
        }
        let set = |column: Option<usize>| column.map(|_| BlockSet::default());
        self.trace.cached_heap = set(columns.cached);
        self.trace.all_visible = set(columns.all_visible);
        self.trace.cached_leaves = set(columns.leaf_cached);
        Ok(columns)
    }

    /// Changes nothing unless the whole line is good.
    fn take_entry(&mut self, line: &[u8]) -> Result<(), String> {
        let Some(columns) = &self.columns else { return Ok(()) };
        let lacks_only_unused = self.fields.len() < columns.count && !columns.unused.is_empty();
        if self.fields.len() != columns.count && !lacks_only_unused {
            let text = excerpt(&String::from_utf8_lossy(line.trim_ascii()));
            return Err(format!(
                "`{text}` has {} fields, but the trace has {} columns",
                self.fields.len(),
                columns.count
            ));
        }
        let field = |column: usize| self.fields.get(column).map_or(&[][..], |range| &line[range.clone()]);
        let bad = |column, expected: &str| {
            format!("`{}` is not {expected}", excerpt(&String::from_utf8_lossy(field(column))))
        };
        let block = values::block(field(columns.block)).ok_or_else(|| {
            bad(columns.block, &format!("a block number from 0 to {LAST_BLOCK}, or a ctid such as (7,1)"))
        })?;
        if let Some(ctid) = columns.ctid.filter(|ctid| values::block(field(*ctid)) != Some(block)) {
            return Err(bad(ctid, &format!("on block {block}, so `ctid` and `block` disagree; remove one")));
        }
        let leaf = |column| {
            let leaf = values::number(field(column)).filter(|leaf| *leaf <= LAST_LEAF.into());
            leaf.map(|leaf| leaf as Block).ok_or_else(|| bad(column, "a leaf's block number"))
        };
        let leaf = columns.leaf.map(leaf).transpose()?;
        let flag = |column: Option<usize>| match column {
            Some(column) => values::flag(field(column)).ok_or_else(|| bad(column, "t or f")),
            None => Ok(false),
        };
        let flags = [flag(columns.cached)?, flag(columns.all_visible)?, flag(columns.leaf_cached)?];
        let trace = &mut self.trace;
        if let Some(leaf) = leaf.filter(|leaf| trace.leaves.last().is_none_or(|(_, last)| last != leaf)) {
            if !self.seen_leaves.insert(leaf) {
                return Err(format!("leaf {leaf} comes back after another leaf; entries must be in index order"));
            }
            trace.leaves.push((trace.blocks.len() as u64, leaf));
        }
        let sets = [
            (&mut trace.cached_heap, block),
            (&mut trace.all_visible, block),
            (&mut trace.cached_leaves, leaf.unwrap_or(0)),
        ];
        for ((set, page), is_member) in sets.into_iter().zip(flags) {
            if is_member && let Some(set) = set {
                set.insert(page);
            }
        }
        trace.blocks.push(block);
        trace.heap_pages = trace.heap_pages.max(u64::from(block) + 1);
        Ok(())
    }

    fn take_comment(&mut self, comment: &str) -> Result<(), String> {
        let comment = comment.to_lowercase();
        let words = |prefix| {
            comment.strip_prefix(prefix).map(|rest| rest.split([' ', ',', ';', '\t']).filter(|w| !w.is_empty()))
        };
        if let Some(mut words) = words(SIGNATURE) {
            match words.next().and_then(|version| version.parse().ok()) {
                Some(FORMAT) => {}
                Some(newer @ 2..) => return Err(newer_format("trace", newer, FORMAT)),
                _ => return Err(format!("the format must be {FORMAT}")),
            }
        } else if let Some(words) = words(INNER_PAGES) {
            let levels: Option<Vec<bool>> =
                words.map(|word| ["cold", "cached"].contains(&word).then_some(word == "cached")).collect();
            let levels = levels.filter(|levels| levels.len() <= 32);
            self.trace.inner_pages = Some(levels.ok_or("`inner_pages` lists \"cached\" or \"cold\" for each level")?);
        }
        Ok(())
    }

    fn finish(self) -> Result<(Trace, Vec<String>), String> {
        let Self { mut trace, columns, has_header, mut warnings, .. } = self;
        let columns = columns.ok_or("it holds no entries; a trace has a block number or a ctid on each line")?;
        check_spread(trace.blocks.iter().copied())?;
        check_spread(trace.leaves.iter().map(|(_, leaf)| *leaf))?;
        let mut digest = Xxh3::new();
        let leaves = trace.leaves.iter().flat_map(|(first, leaf)| [*first as u32, *leaf]);
        let sets = [&trace.cached_heap, &trace.all_visible, &trace.cached_leaves];
        let sets = sets.into_iter().flat_map(|set| set.iter().flat_map(BlockSet::iter).chain([u32::MAX]));
        let levels = trace.inner_pages.iter().flatten().map(|cached| u32::from(*cached));
        for number in trace.blocks.iter().copied().chain([u32::MAX]).chain(leaves).chain(sets).chain(levels) {
            digest.update(&number.to_le_bytes());
        }
        trace.digest = digest.digest();
        if !columns.unused.is_empty() {
            warnings.push(format!("these columns are not used: {}", columns.unused.join(", ")));
        }
        let has_tiny_leaves = trace.blocks.len() > 2 && 4 * trace.leaves.len() > trace.blocks.len();
        if let Some(leaf) = columns.leaf
            && has_tiny_leaves
            && !has_header
        {
            return Err(format!(
                "column {} changes too often for a leaf, so it may be a key; add a header that names `block` or `ctid`, \
                 and `leaf` if it is one",
                leaf + 1
            ));
        }
        Ok((trace, warnings))
    }
}

fn is_name(word: &str) -> bool {
    word.chars().all(|c| c.is_lowercase() || c.is_ascii_digit() || c == '_')
}

/// psql's `Time: 0.5 ms`, in any language.
fn is_timing(line: &str) -> bool {
    line.split_once([':', '：']).is_some_and(|(word, rest)| {
        let (figure, unit) = rest.trim().split_once(' ').unwrap_or_default();
        word.trim().chars().all(char::is_alphabetic)
            && figure.starts_with(|c: char| c.is_ascii_digit())
            && unit.starts_with(char::is_alphabetic)
    })
}
