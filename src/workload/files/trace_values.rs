//! The values in a trace's fields.

use crate::base::units::{Block, LAST_BLOCK};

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
