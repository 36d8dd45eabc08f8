//! Finds names among a script's tokens, to point at them and to catch the mistakes that Rhai lets pass.

use std::fmt::Display;

use rhai::{Engine, Position, Token};

use crate::base::error::{Error, Result, Source};
use crate::base::units::parse_duration;

pub struct Words<'a> {
    source: &'a Source,
    tokens: Vec<(Token, Position)>,
}

impl<'a> Words<'a> {
    pub fn of(source: &'a Source) -> Self {
        let (engine, texts) = (Engine::new_raw(), [&source.text]);
        let (stream, control) = engine.lex(texts);
        // For each open brace, whether it began a `${...}`. The lexer must be told when its string goes on.
        let (mut tokens, mut braces) = (Vec::new(), Vec::new());
        for (token, position) in stream.take_while(|(token, _)| !matches!(token, Token::EOF | Token::LexError(_))) {
            match token {
                Token::LeftBrace | Token::MapStart => {
                    braces.push(matches!(tokens.last(), Some((Token::InterpolatedString(_), _))));
                }
                Token::RightBrace => control.borrow_mut().is_within_text = braces.pop() == Some(true),
                _ => {}
            }
            tokens.push((token, position));
        }
        Self { source, tokens }
    }

    /// The places of `name` among the tokens.
    pub fn occurrences(&self, name: &str) -> Vec<usize> {
        let is_name = |place: &usize| matches!(&self.tokens[*place].0, Token::Identifier(found) if **found == name);
        (0..self.tokens.len()).filter(is_name).collect()
    }

    pub fn place_at(&self, position: Position) -> Option<usize> {
        self.tokens.iter().position(|(_, found)| *found == position)
    }

    /// Is the name at this place, or a field or element of it, the target of an assignment?
    pub fn is_assigned(&self, place: usize) -> bool {
        let mut depth = 0;
        let mut after_target = self.tokens[place..].iter().map(|(token, _)| token).skip_while(|token| {
            match token {
                Token::LeftBracket | Token::QuestionBracket => depth += 1,
                Token::RightBracket if depth > 0 => depth -= 1,
                Token::Identifier(_) | Token::Period | Token::Elvis => {}
                _ => return depth > 0,
            }
            true
        });
        after_target.next().is_some_and(|token| *token == Token::Equals || token.is_op_assignment())
    }

    pub fn error(&self, place: usize, cause: impl Display) -> Error {
        let (token, position) = &self.tokens[place];
        locate_span(self.source, cause, *position, token.to_string().len())
    }

    /// Rhai finds any comparison of a number with a string false, so a scenario's "50us" would quietly never match.
    pub fn refuse_durations(&self) -> Result<()> {
        for (place, (token, _)) in self.tokens.iter().enumerate() {
            let Token::StringConstant(text) = token else { continue };
            if let Some(nanos) = parse_duration(text).ok().filter(|nanos| nanos.0 > 0) {
                return Err(self.error(place, format!("a script's times are nanoseconds; write {}", nanos.0)));
            }
        }
        Ok(())
    }
}

/// An error at the first use of a name.
pub fn at_word(source: &Source, name: &str, cause: String) -> Error {
    let words = Words::of(source);
    match words.occurrences(name).first() {
        Some(place) => words.error(*place, cause),
        None => locate(source, cause, Position::NONE),
    }
}

pub fn locate(source: &Source, cause: impl Display, position: Position) -> Error {
    locate_span(source, cause, position, 1)
}

fn locate_span(source: &Source, cause: impl Display, position: Position, bytes: usize) -> Error {
    let Some(line) = position.line() else { return Error::new(format!("{}: {cause}", source.name)) };
    let line_start: usize = source.text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let column = source.text[line_start..].char_indices().nth(position.position().unwrap_or(1) - 1);
    let at = line_start + column.map_or(0, |(offset, _)| offset);
    Error::at(source, at..at + bytes, cause)
}
