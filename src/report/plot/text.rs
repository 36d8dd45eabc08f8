//! The font of all plots, and the room that text takes in it.

use std::sync::Once;

use plotters::prelude::*;

/// The font is inside the binary. SVG only names it, so a fallback follows.
const FONT: &str = "DejaVu Sans, Verdana, sans-serif";
/// plotters draws on whole pixels, so everything is drawn at twice its size.
pub const ZOOM: f64 = 2.0;
pub const LABEL_SIZE: f64 = 14.0;
pub const TICK_SIZE: f64 = 13.0;

pub fn pixels(length: f64) -> i32 {
    (length * ZOOM).round() as i32
}

pub fn font(size: f64) -> FontDesc<'static> {
    static REGISTERED: Once = Once::new();
    // If this fails, so does drawing, which reports it.
    REGISTERED.call_once(|| drop(plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())));
    (FONT, size * ZOOM).into_font()
}

pub fn text_width(text: &str, size: f64) -> f64 {
    font(size).box_size(text).map_or(0.0, |(width, _)| f64::from(width) / ZOOM)
}

/// `text` without the characters that XML cannot hold. If it is wider than `room` it loses its middle, since names tend
/// to differ at their ends.
pub fn truncated(text: &str, size: f64, room: f64) -> String {
    let legal: Vec<char> = text.chars().filter(|c| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}')).collect();
    let keeping = |kept: usize| -> String {
        let (head, tail) = (&legal[..kept / 2], &legal[legal.len() - kept.div_ceil(2)..]);
        head.iter().chain((kept < legal.len()).then_some(&'…')).chain(tail).collect()
    };
    (0..=legal.len().min(300)).rev().map(keeping).find(|cut| text_width(cut, size) <= room).unwrap_or_default()
}

/// At most four lines. The last is truncated if the text needs more.
pub fn wrapped(text: &str, size: f64, room: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        let is_full = lines.len() == 4;
        match lines.last_mut() {
            Some(line) if is_full || text_width(&format!("{line} {word}"), size) <= room => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| truncated(line, size, room)).collect()
}
