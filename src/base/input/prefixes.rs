//! Takes off what a mail, a comment, a table or a log collector puts before each line of a text.
//!
//! No prefix is known beforehand. It is whatever stands before words that must begin their line, if the lines around have
//! a prefix of the same shape.

use super::pasted::Pasted;

/// So many lines without the prefix may stand between two that have it.
const GAP: usize = 3;
const LONGEST_PREFIX: usize = 300;

/// `anchors` are the words that begin their lines. `None` if no line has a prefix.
pub fn without_prefixes(pasted: &Pasted, anchors: &[&str]) -> Option<Pasted> {
    let lines: Vec<&str> = pasted.text.lines().collect();
    let mut cuts = vec![0; lines.len()];
    for (anchored, line) in lines.iter().enumerate() {
        let Some(anchor) = anchors.iter().filter_map(|anchor| line.find(anchor)).min() else { continue };
        let prefix = before_envelope(&line[..anchor]).trim_end();
        if cuts[anchored] > 0 || prefix.is_empty() || prefix.len() > LONGEST_PREFIX {
            continue;
        }
        let uncut = |n: &usize| cuts[*n] == 0;
        let mut run = alike(prefix, &lines, (0..anchored).rev().take_while(uncut));
        run.extend(alike(prefix, &lines, anchored + 1..lines.len()));
        if !run.is_empty() {
            run.into_iter().chain([(anchored, prefix.len())]).for_each(|(n, length)| cuts[n] = length);
        }
    }
    let rests = pasted.lines().zip(&cuts).map(|((number, line), cut)| (number, &line[*cut..]));
    cuts.iter().any(|cut| *cut > 0).then(|| Pasted::from_lines(&pasted.name, pasted.text.len(), rests))
}

/// JSON and quoted strings have readers of their own.
fn before_envelope(text: &str) -> &str {
    let is_within = text.matches('"').count() % 2 == 1 || text.contains("\":") || text.trim_end().ends_with('{');
    if is_within { text.split('"').next().unwrap_or_default().trim_end_matches(['{', '[', ' ']) } else { text }
}

/// The lines that have such a prefix, each with its length, as far as the first long gap.
fn alike(prefix: &str, lines: &[&str], order: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    let mut gap = 0;
    let within_run = order.map(|n| (n, length_in(lines[n], prefix))).take_while(|(_, length)| {
        gap = if length.is_some() { 0 } else { gap + 1 };
        gap <= GAP
    });
    within_run.filter_map(|(n, length)| Some((n, length?))).collect()
}

/// Words with digits, such as times and counters, may differ from line to line.
fn length_in(line: &str, mut prefix: &str) -> Option<usize> {
    let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
    let mut rest = line;
    while let Some(wanted) = next_token(&mut prefix) {
        next_token(&mut rest).filter(|found| *found == wanted || has_digit(found) && has_digit(wanted))?;
    }
    Some(line.len() - rest.len())
}

/// A word, an arrow or another sign.
fn next_token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let rest = text.trim_start();
    let sign = if rest.starts_with("->") { 2 } else { rest.chars().next()?.len_utf8() };
    let word = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
    *text = &rest[word.max(sign)..];
    Some(&rest[..word.max(sign)])
}
