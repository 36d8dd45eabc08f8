//! The lexical side of a trace: lines, fields, and the values in them.
//!
//! This is not a CSV parser's job, since psql's unaligned output leaves the comma of `(0,1)` unquoted, and its
//! aligned output draws borders.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::base::limits;
use crate::base::units::{Block, LAST_BLOCK};

/// Reads a line that ends in LF, CRLF or CR. Answers false at the end of the input.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(!line.is_empty());
        }
        let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (length, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
        line.extend_from_slice(&buffer[..length]);
        input.consume(length + usize::from(ending.is_some()));
        if line.len() > limits::LINE_BYTES {
            return Err(io::Error::other(format!("the line is over {} bytes long", limits::LINE_BYTES)));
        }
        if ending == Some(b'\r') && input.fill_buf()?.first() == Some(&b'\n') {
            input.read_exact(&mut [0])?;
        }
        if ending.is_some() {
            return Ok(true);
        }
    }
}

/// Turns psql's Unicode borders and no-break spaces into their ASCII forms.
pub fn simplify(line: &mut Vec<u8>) {
    if !line.is_ascii() {
        let ascii = |c: char| match c {
            '│' | '║' => '|',
            '\u{2500}'..='\u{257f}' => '-',
            '\u{a0}' | '\u{feff}' => ' ',
            other => other,
        };
        *line = String::from_utf8_lossy(line).chars().map(ascii).collect::<String>().into_bytes();
    }
}

/// Splits at commas, semicolons, tabs and bars, or else at spaces. Answers whether it came to the spaces.
pub fn split(line: &[u8], fields: &mut Vec<Range<usize>>) -> bool {
    split_at(line, fields, |byte| matches!(byte, b',' | b';' | b'\t' | b'|'));
    let by_spaces = fields.len() == 1 && line[fields[0].clone()].contains(&b' ');
    if by_spaces {
        split_at(line, fields, |byte| byte == b' ');
        fields.retain(|field| !field.is_empty());
    }
    while fields.pop_if(|field| Range::is_empty(field)).is_some() {}
    if line.first() == Some(&b'|') && !fields.is_empty() {
        fields.remove(0);
    }
    by_spaces
}

#[inline]
fn split_at(line: &[u8], fields: &mut Vec<Range<usize>>, is_separator: impl Fn(u8) -> bool) {
    let trimmed = |mut field: Range<usize>| {
        let is_padding = |at: usize| matches!(line[at], b' ' | b'"' | b'\'');
        while !field.is_empty() && is_padding(field.start) {
            field.start += 1;
        }
        while !field.is_empty() && is_padding(field.end - 1) {
            field.end -= 1;
        }
        field
    };
    fields.clear();
    let (mut start, mut quoted, mut bracketed, mut braced) = (0, false, false, false);
    for (at, byte) in line.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {}
            b'"' => quoted = !quoted,
            b'(' | b')' => bracketed = *byte == b'(',
            b'{' | b'}' => braced = *byte == b'{',
            _ if !quoted && !bracketed && !braced && is_separator(*byte) => {
                fields.push(trimmed(start..at));
                start = at + 1;
            }
            _ => {}
        }
    }
    fields.push(trimmed(start..line.len()));
}

/// Takes the `.0` that a spreadsheet adds, and R's `1e+05`. A longer mantissa may have been rounded.
pub fn number(field: &[u8]) -> Option<u64> {
    if let [digit @ b'0'..=b'9', b'e' | b'E', b'+', b'0', power @ b'0'..=b'9'] = field {
        return Some(u64::from(digit - b'0') * 10u64.pow((power - b'0').into()));
    }
    let digits = field.strip_suffix(b".0").or(field.strip_suffix(b".00")).unwrap_or(field);
    let is_number = (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_number.then(|| digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0')))
}

/// A block number, or the block of a ctid.
pub fn block(field: &[u8]) -> Option<Block> {
    let block = match field.strip_prefix(b"(") {
        Some(rest) => {
            let (block, offset) = rest.strip_suffix(b")")?.split_at(rest.iter().position(|b| b",;\t".contains(b))?);
            number(offset.get(1..)?.trim_ascii())?;
            number(block.trim_ascii())?
        }
        None => number(field)?,
    };
    block.try_into().ok().filter(|block| *block <= LAST_BLOCK)
}

pub fn flag(field: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| field.eq_ignore_ascii_case(word.as_bytes()));
    [(["t", "1", "true", "yes"], true), (["f", "0", "false", "no"], false)]
        .into_iter()
        .find_map(|(words, value)| is_any(words).then_some(value))
}
