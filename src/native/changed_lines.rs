//! The lines of code in which two versions of a C file differ. Comments and spacing are no difference.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use similar::{Algorithm, DiffOp, capture_diff_slices};

/// Its width in PostgreSQL's code.
const TAB: usize = 4;

/// Lines count from 1. Each pair has the new version's first, and then the old one's.
pub struct ChangedLines {
    /// With those that use a macro which has changed.
    pub changed: [BTreeSet<u32>; 2],
    /// For each of those that ends a statement under an `if` or an `else`, the lines of that branch.
    pub branches: [BTreeMap<u32, RangeInclusive<u32>>; 2],
    pub kept: Vec<[u32; 2]>,
    pub changes_a_macro: bool,
}

impl ChangedLines {
    pub fn between(texts: [&str; 2]) -> Self {
        let versions = texts.map(code_lines);
        let [new, old] = versions.each_ref().map(|lines| Vec::from_iter(lines.iter().map(CodeLine::without_spaces)));
        let (mut changed, mut kept): ([Vec<&CodeLine>; 2], _) = (Default::default(), Vec::new());
        for step in capture_diff_slices(Algorithm::Patience, &old, &new) {
            let [new, old] = [&versions[0][step.new_range()], &versions[1][step.old_range()]];
            if matches!(step, DiffOp::Equal { .. }) {
                kept.extend(new.iter().zip(old).map(|(new, old)| [new.number, old.number]));
            } else {
                changed[0].extend(new);
                changed[1].extend(old);
            }
        }
        let macros: BTreeSet<&str> = changed.iter().flatten().filter_map(|line| line.defines.as_deref()).collect();
        let numbers = |version: usize| {
            let users = versions[version].iter().filter(|line| words(&line.code).any(|word| macros.contains(word)));
            users.chain(changed[version].iter().copied()).map(|line| line.number).collect()
        };
        let changed: [BTreeSet<u32>; 2] = [0, 1].map(numbers);
        let branches = |version: usize| {
            let lines = &versions[version];
            let statements = (0..lines.len())
                .filter(|place| changed[version].contains(&lines[*place].number) && lines[*place].code.ends_with(';'));
            statements.filter_map(|place| Some((lines[place].number, branch_around(lines, place)?))).collect()
        };
        Self { branches: [0, 1].map(branches), changed, kept, changes_a_macro: !macros.is_empty() }
    }

    pub fn is_empty(&self) -> bool {
        self.changed.iter().all(BTreeSet::is_empty)
    }
}

struct CodeLine {
    number: u32,
    /// In columns.
    indent: usize,
    code: String,
    /// The macro whose definition it is part of.
    defines: Option<String>,
}

impl CodeLine {
    fn without_spaces(&self) -> String {
        self.code.split_whitespace().collect()
    }
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// It goes by the indentation, which PostgreSQL's code keeps to.
fn branch_around(lines: &[CodeLine], place: usize) -> Option<RangeInclusive<u32>> {
    let is_nested = |line: &CodeLine, indent: usize| line.indent > indent || line.code.starts_with(['{', '#']);
    let mut indent = lines[place].indent;
    for (start, line) in lines[..place].iter().enumerate().rev() {
        if line.indent >= indent || line.code.starts_with(['{', '#']) {
            continue;
        }
        indent = line.indent;
        if matches!(words(&line.code).next(), Some("if" | "else")) {
            let rest = lines[start + 1..].iter().take_while(|line| is_nested(line, indent));
            // The further lines of the condition come first.
            let mut depth = open_parentheses(line);
            let mut body = rest.skip_while(|line| {
                let is_in_condition = depth > 0;
                depth += open_parentheses(line);
                is_in_condition
            });
            let first = body.next()?.number;
            return Some(first..=body.last().map_or(first, |line| line.number));
        }
    }
    None
}

fn open_parentheses(line: &CodeLine) -> isize {
    line.code.matches('(').count() as isize - line.code.matches(')').count() as isize
}

/// Those that have anything but a comment.
fn code_lines(text: &str) -> Vec<CodeLine> {
    let mut lines: Vec<CodeLine> = Vec::new();
    for (number, line) in (1..).zip(without_comments(text).lines()) {
        let (code, margin) = (line.trim(), line.chars().take_while(|letter| letter.is_whitespace()));
        let indent =
            margin.fold(0, |column, letter| if letter == '\t' { column / TAB * TAB + TAB } else { column + 1 });
        let continued = lines.last().filter(|last| last.code.ends_with('\\')).and_then(|last| last.defines.clone());
        let definition = code.strip_prefix('#').and_then(|directive| directive.trim_start().strip_prefix("define"));
        let defines = continued.or(definition.and_then(|rest| words(rest).next()).map(String::from));
        lines.extend((!code.is_empty()).then(|| CodeLine { number, indent, code: code.into(), defines }));
    }
    lines
}

/// Every line keeps its number.
fn without_comments(mut rest: &str) -> String {
    let mut code = String::new();
    while let Some(first) = rest.chars().next() {
        let length = if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map_or(rest.len(), |end| end + 4)
        } else if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if first == '"' || first == '\'' {
            literal_length(rest, first)
        } else {
            first.len_utf8()
        };
        let (token, after) = rest.split_at(length);
        let is_comment = first == '/' && length > 1;
        code.extend(token.chars().filter(|letter| !is_comment || *letter == '\n'));
        rest = after;
    }
    code
}

fn literal_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    let is_last = |(_, letter): &(usize, char)| {
        let ends = !is_escaped && (*letter == quote || *letter == '\n');
        is_escaped = !is_escaped && *letter == '\\';
        ends
    };
    text.char_indices().skip(1).find(is_last).map_or(text.len(), |(place, _)| place + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(new: &str, old: &str) -> [Vec<u32>; 2] {
        ChangedLines::between([new, old]).changed.map(Vec::from_iter)
    }

    #[test]
    fn comments_and_spacing_are_no_change() {
        let new = "/* It's\n new. */\nint  a; // too\r\n\n\tf('\"', \"/* \\\" \");";
        let lines = ChangedLines::between([new, "int a;\nf('\"', \"/* \\\" \");"]);
        assert!(lines.is_empty());
        assert_eq!(lines.kept, [[3, 1], [5, 2]]);
        assert_eq!(changed("f(\"/* a */\");", "f(\"/* b */\");"), [[1], [1]]);
    }

    #[test]
    fn each_version_has_its_own_lines() {
        assert_eq!(changed("a;\n/**/\nc;\nd;\n", "a;\nb;\nc;\n"), [[4], [2]]);
    }

    #[test]
    fn a_statement_knows_the_branch_that_it_is_in() {
        let text = "f()\n{\n\ta;\n\tif (b(1) &&\n\t\tc)\n\t{\n\t\td;\n\t\twhile (e)\n\t\t\tg;\n\t}\n    else\n        h;\n\ti;\n}";
        let [branches, _] = ChangedLines::between([text, ""]).branches;
        assert_eq!(Vec::from_iter(branches), [(7, 6..=9), (9, 6..=9), (12, 12..=12)]);
    }

    #[test]
    fn a_changed_macro_changes_the_lines_that_use_it() {
        let text = "#define LIMIT(x) \\\n  Min(x, 8)\na = LIMITS;\nb = LIMIT(a);\n";
        assert_eq!(changed(&text.replace('8', "4"), text), [[1, 2, 4], [1, 2, 4]]);
    }
}
