//! Finds names in a script's text, to point at them and to catch the mistakes that Rhai lets pass.

use std::ops::Range;

use crate::base::error::{Error, Result, Source};
use crate::base::units::parse_duration;

/// The comments and the quoted strings, in order.
fn comments_and_strings(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = text[at..].find(['"', '/']).map(|offset| at + offset) {
        let rest = &text[start..];
        let mut escaped = true;
        let closes_string = |c: char| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = c == '\\';
                c == '"'
            }
        };
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n'),
            [b'/', b'*', ..] => rest.find("*/").map(|end| end + 2),
            [b'"', ..] => rest.find(closes_string).map(|end| end + 1),
            _ => Some(1),
        };
        at = length.map_or(text.len(), |length| start + length);
        found.push(start..at);
    }
    found
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The offsets of `word` in the script's code.
pub fn occurrences(source: &Source, word: &str) -> Vec<usize> {
    let (text, comments_and_strings) = (&source.text, comments_and_strings(&source.text));
    let is_aside = |at: usize| {
        comments_and_strings
            .get(comments_and_strings.partition_point(|aside| aside.end <= at))
            .is_some_and(|a| a.start <= at)
    };
    let stands_alone =
        |at: usize| !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name);
    text.match_indices(word).map(|(at, _)| at).filter(|at| stands_alone(*at) && !is_aside(*at)).collect()
}

pub fn at_word(source: &Source, word: &str, cause: String) -> Error {
    match occurrences(source, word).first() {
        Some(at) => Error::at(source, *at..at + word.len(), cause),
        None => Error::new(format!("{}: {cause}", source.name)),
    }
}

/// Is the name at this offset, or a field or element of it, the target of an assignment?
pub fn is_assigned(source: &Source, at: usize) -> bool {
    let mut depth = 0;
    let rest = source.text[at..].trim_start_matches(|c: char| {
        let was_inside = depth > 0;
        depth += i32::from(c == '[') - i32::from(c == ']');
        was_inside || is_in_name(c) || c.is_whitespace() || ".?[".contains(c)
    });
    let rest = ["<<", ">>", "**"].iter().find_map(|operator| rest.strip_prefix(operator)).unwrap_or(rest);
    let rest = rest.strip_prefix(['+', '-', '*', '/', '%', '&', '|', '^']).unwrap_or(rest);
    rest.strip_prefix('=').is_some_and(|rest| !rest.starts_with(['=', '>']))
}

/// Rhai finds any comparison of a number with a string false, so a scenario's "50us" would quietly never match.
pub fn refuse_durations(source: &Source) -> Result<()> {
    for span in comments_and_strings(&source.text) {
        let quoted = source.text[span.clone()].trim_matches('"');
        if let Some(nanos) = parse_duration(quoted).ok().filter(|nanos| nanos.0 > 0) {
            return Err(Error::at(source, span, format!("a script's times are nanoseconds; write {}", nanos.0)));
        }
    }
    Ok(())
}
