//! Cuts a file of SQL into its commands, as psql would. The server takes some, such as VACUUM, only one at a time.

use crate::base::error::{Error, Result, Source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// Without the comments before it, and without its semicolon.
    pub text: String,
    pub line: u64,
}

impl Command {
    pub fn is_setting(&self) -> bool {
        let word = self.text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        ["set", "reset"].iter().any(|setting| word.eq_ignore_ascii_case(setting))
    }
}

pub fn commands(source: &Source) -> Result<Vec<Command>> {
    let text = source.text.as_str();
    let (mut commands, mut start, mut at, mut depth) = (Vec::new(), None, 0, 0_u32);
    let (mut line, mut counted_to) = (1, 0);
    let mut add = |from: usize, to: usize| {
        line += text[std::mem::replace(&mut counted_to, from)..from].matches('\n').count() as u64;
        commands.push(Command { text: text[from..to].trim_end().into(), line });
    };
    while at < text.len() {
        let rest = &text[at..];
        let length = token_length(rest).map_err(|cause| Error::at(source, at..at + 1, cause))?;
        match rest.as_bytes()[0] {
            b';' if depth == 0 => start.take().into_iter().for_each(|from| add(from, at)),
            first if first.is_ascii_whitespace() || ["--", "/*", "\\"].iter().any(|mark| rest.starts_with(mark)) => {}
            first => {
                depth = if first == b')' { depth.saturating_sub(1) } else { depth + u32::from(first == b'(') };
                start.get_or_insert(at);
            }
        }
        at += length;
    }
    start.into_iter().for_each(|from| add(from, text.len()));
    Ok(commands)
}

/// Of the comment, the quoted text, the word or the character with which `rest` begins.
fn token_length(rest: &str) -> Result<usize, &'static str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    let line = rest.find('\n').unwrap_or(rest.len());
    let first = rest.chars().next().unwrap_or_default();
    let unclosed = "this quote is never closed";
    match first {
        '\0' => Err("SQL cannot hold a NUL character"),
        '-' if rest.starts_with("--") => Ok(line),
        '/' if rest.starts_with("/*") => comment_length(rest).ok_or("this comment is never closed"),
        '\\' if rest[..line].split_whitespace().next() == Some("\\timing") => Ok(line),
        '\\' => Err("this is a command of psql, and a statement's file has only SQL; --setup takes psql's commands"),
        '\'' | '"' => rest[1..].find(first).map(|end| end + 2).ok_or(unclosed),
        'e' | 'E' if rest[1..].starts_with('\'') => escaped_string_length(rest).ok_or(unclosed),
        '$' => match rest[1..].split_once('$') {
            Some((tag, body)) if tag.chars().all(is_in_word) && !tag.starts_with(|c: char| c.is_ascii_digit()) => {
                let mark = &rest[..tag.len() + 2];
                body.find(mark).map(|end| end + 2 * mark.len()).ok_or(unclosed)
            }
            _ => Ok(1),
        },
        _ if is_in_word(first) => Ok(rest.find(|c| !is_in_word(c) && c != '$').unwrap_or(rest.len())),
        _ => Ok(1),
    }
}

/// They nest.
fn comment_length(rest: &str) -> Option<usize> {
    let (bytes, mut at, mut depth) = (rest.as_bytes(), 2, 1);
    while depth > 0 {
        (at, depth) = match bytes.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

fn escaped_string_length(rest: &str) -> Option<usize> {
    let (bytes, mut at) = (rest.as_bytes(), 2);
    loop {
        match (bytes.get(at)?, bytes.get(at + 1)) {
            (b'\\', _) | (b'\'', Some(b'\'')) => at += 2,
            (b'\'', _) => return Some(at + 1),
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> Result<Vec<(u64, String)>> {
        let commands = commands(&Source { name: "a.sql".into(), text: text.into() })?;
        Ok(commands.into_iter().map(|command| (command.line, command.text)).collect())
    }

    #[test]
    fn only_a_semicolon_outside_quotes_comments_and_brackets_ends_a_command() {
        let whole = [
            "SELECT 'a;''b', \"c;\", E'\\';''', e';'",
            "DO $$ BEGIN PERFORM 1; END $$",
            "SELECT $é$ $$; $é$, a$b$, $1 /* ; /* ; */ ; */ -- ;\n+ 1",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
        ];
        for command in whole {
            let text = format!("-- it's\r\n\\timing on\r\n{command} ;;\r\n/* ; */ VACUUM");
            let last_line = 4 + command.matches('\n').count() as u64;
            assert_eq!(cut(&text).unwrap(), [(3, command.into()), (last_line, "VACUUM".into())]);
        }
    }

    #[test]
    fn what_is_left_open_and_the_commands_of_psql_are_refused_with_their_line() {
        for text in ["SELECT\n'a", "SELECT\nE'\\'", "SELECT\n$a$ $b$", "SELECT 1;\n/* /* */", "SELECT 1\n\\gset"] {
            assert!(cut(text).unwrap_err().to_string().contains("a.sql:2"), "{text}");
        }
    }
}
