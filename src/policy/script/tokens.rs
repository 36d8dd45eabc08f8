//! Finds names among a script's tokens, to point at them and to catch the mistakes that Rhai lets pass.

use std::collections::HashMap;
use std::fmt::Display;

use rhai::{Engine, Position, Token};

use crate::base::error::{Error, Result, Source};
use crate::base::units::parse_duration;

pub struct Tokens<'a> {
    source: &'a Source,
    tokens: Vec<(Token, Position)>,
    /// The places of each name among the tokens.
    indexes: HashMap<String, Vec<usize>>,
}

impl<'a> Tokens<'a> {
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
        let mut indexes: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, (token, _)) in tokens.iter().enumerate() {
            if let Token::Identifier(name) = token {
                indexes.entry(name.to_string()).or_default().push(index);
            }
        }
        Self { source, tokens, indexes }
    }

    pub fn occurrences(&self, name: &str) -> &[usize] {
        self.indexes.get(name).map_or(&[], Vec::as_slice)
    }

    fn before(&self, index: usize) -> Option<&Token> {
        Some(&self.tokens[index.checked_sub(1)?].0)
    }

    fn after(&self, index: usize) -> Option<&Token> {
        Some(&self.tokens.get(index + 1)?.0)
    }

    /// Is the name at this place that of a field, as in `s.distance` or `#{ distance: 1 }`?
    pub fn is_field(&self, index: usize) -> bool {
        matches!(self.before(index), Some(Token::Period | Token::Elvis)) || self.after(index) == Some(&Token::Colon)
    }

    /// Is the function of this name called, or passed to another? A field or a variable may have the same name.
    pub fn is_function_used(&self, name: &str) -> bool {
        let uses = || self.occurrences(name).iter().copied().filter(|index| self.before(*index) != Some(&Token::Fn));
        let is_variable = uses().any(|index| self.before(index) == Some(&Token::Let));
        let is_call = |index: usize| matches!(self.after(index), Some(Token::LeftParen | Token::Unit | Token::Bang));
        uses().any(|index| is_call(index) || !is_variable && !self.is_field(index))
    }

    pub fn index_at(&self, position: Position) -> Option<usize> {
        self.tokens.iter().position(|(_, found)| *found == position)
    }

    /// Is the name at this place, or a field or element of it, the target of an assignment?
    pub fn is_assigned(&self, index: usize) -> bool {
        let mut depth = 0;
        let mut after_target = self.tokens[index..].iter().map(|(token, _)| token).skip_while(|token| {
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

    pub fn error(&self, index: usize, cause: impl Display) -> Error {
        let (token, position) = &self.tokens[index];
        locate_span(self.source, cause, *position, token.to_string().len())
    }

    /// Rhai finds any comparison of a number with a string false, so a scenario's "50us" would quietly never match.
    pub fn refuse_durations(&self) -> Result<()> {
        for (index, (token, _)) in self.tokens.iter().enumerate() {
            let Token::StringConstant(text) = token else { continue };
            if let Some(nanos) = parse_duration(text).ok().filter(|nanos| nanos.0 > 0) {
                return Err(self.error(index, format!("a script's times are nanoseconds; write {}", nanos.0)));
            }
        }
        Ok(())
    }
}

/// An error at the first use of a name.
pub fn at_word(source: &Source, name: &str, cause: String) -> Error {
    let tokens = Tokens::of(source);
    match tokens.occurrences(name).first() {
        Some(index) => tokens.error(*index, cause),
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
