//! The font of all plots, and the room that text takes in it.

use std::sync::Once;

use plotters::prelude::*;

use crate::base::words::shortened;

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

/// `text` without the characters that XML cannot hold, and cut short if it is wider than `room`.
pub fn fitted(text: &str, size: f64, room: f64) -> String {
    let text: String = text.chars().filter(|c| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}')).collect();
    let length = text.chars().count().min(300);
    (1..=length)
        .rev()
        .map(|limit| shortened(&text, limit))
        .find(|cut| text_width(cut, size) <= room)
        .unwrap_or_default()
}
