//! A picture as a list of shapes, built from the top down, and its two renderings.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::palette::{FAINT_INK, INK, PAPER};
use crate::base::error::{Error, Result};
use crate::base::words::shortened;
use crate::store::outputs::MARK;

/// The font is inside the binary. SVG only names it, so a fallback follows.
const FONT: &str = "DejaVu Sans, Verdana, sans-serif";
/// plotters draws on whole pixels, so everything is drawn at twice its size.
const ZOOM: f64 = 2.0;
pub const MARGIN: f64 = 18.0;
pub const LABEL_SIZE: f64 = 14.0;

pub type Point = (f64, f64);

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Centre,
    Right,
    /// Centred, and reading upward.
    Upward,
}

enum Shape {
    Rectangle([Point; 2], RGBColor),
    Line(Vec<Point>, RGBColor, f64),
    Area(Vec<Point>, RGBAColor),
    Dot(Point, RGBColor, f64),
    Text(Point, String, Align, f64, RGBColor),
}

pub struct Figure {
    pub width: f64,
    /// Where the next part goes.
    pub bottom: f64,
    shapes: Vec<Shape>,
}

fn font(size: f64) -> FontDesc<'static> {
    static REGISTERED: Once = Once::new();
    // If this fails, so does drawing, which reports it.
    REGISTERED.call_once(|| drop(plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())));
    (FONT, size).into_font()
}

pub fn text_width(text: &str, size: f64) -> f64 {
    font(size * ZOOM).box_size(text).map_or(0.0, |(width, _)| f64::from(width) / ZOOM)
}

/// `text`, cut short if it is wider than `room`.
pub fn fitted(text: &str, size: f64, room: f64) -> String {
    let length = text.chars().count().min(300);
    (1..=length).rev().map(|limit| shortened(text, limit)).find(|cut| text_width(cut, size) <= room).unwrap_or_default()
}

impl Figure {
    pub fn untitled(width: f64) -> Self {
        Self { width, bottom: 6.0, shapes: Vec::new() }
    }

    pub fn new(width: f64, title: &str, subtitle: &str) -> Self {
        let mut figure = Self::untitled(width);
        figure.bottom += 8.0;
        figure.paragraph(title, 21.0, INK);
        figure.paragraph(subtitle, LABEL_SIZE, FAINT_INK);
        figure.bottom += 8.0;
        figure
    }

    /// Up to three lines across the whole width.
    pub fn paragraph(&mut self, text: &str, size: f64, colour: RGBColor) {
        let room = self.width - 2.0 * MARGIN;
        let columns = (text.chars().count() as f64 * 0.97 * room / text_width(text, size).max(1.0)) as usize;
        for line in textwrap::wrap(text, columns.max(10)).iter().take(3) {
            self.text((MARGIN, self.bottom + 0.6 * size), &fitted(line, size, room), Align::Left, size, colour);
            self.bottom += 1.25 * size;
        }
    }

    /// In rows of its own, so that it covers no data.
    pub fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, RGBColor)>) {
        let mut x = MARGIN;
        for (name, colour) in entries {
            let name = fitted(name, LABEL_SIZE, 280.0);
            let width = 38.0 + text_width(&name, LABEL_SIZE);
            if x + width > self.width {
                (x, self.bottom) = (MARGIN, self.bottom + 20.0);
            }
            self.rectangle((x, self.bottom + 4.0), (x + 14.0, self.bottom + 16.0), colour);
            self.label((x + 20.0, self.bottom + 10.0), &name, Align::Left);
            x += width;
        }
        self.bottom += 30.0;
    }

    pub fn rectangle(&mut self, corner: Point, opposite: Point, colour: RGBColor) {
        self.shapes.push(Shape::Rectangle([corner, opposite], colour));
    }

    pub fn line(&mut self, points: Vec<Point>, colour: RGBColor, width: f64) {
        self.shapes.push(Shape::Line(points, colour, width));
    }

    pub fn area(&mut self, outline: Vec<Point>, colour: RGBColor, opacity: f64) {
        self.shapes.push(Shape::Area(outline, colour.mix(opacity)));
    }

    pub fn dot(&mut self, centre: Point, colour: RGBColor, radius: f64) {
        self.shapes.push(Shape::Dot(centre, colour, radius));
    }

    pub fn text(&mut self, at: Point, text: &str, align: Align, size: f64, colour: RGBColor) {
        // XML has no way to write these.
        let legal = text.chars().filter(|c| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}'));
        self.shapes.push(Shape::Text(at, legal.collect(), align, size, colour));
    }

    pub fn label(&mut self, at: Point, text: &str, align: Align) {
        self.text(at, text, align, LABEL_SIZE, INK);
    }

    /// Hides the grid lines behind a text of this size that is about to be drawn.
    pub fn clear_for(&mut self, (left, middle): Point, text: &str, size: f64) {
        let right = left + text_width(text, size);
        self.rectangle((left - 2.0, middle - 0.55 * size), (right + 2.0, middle + 0.5 * size), PAPER);
    }

    fn pixels(&self) -> (u32, u32) {
        ((self.width * ZOOM) as u32, ((self.bottom + 10.0).ceil() * ZOOM) as u32)
    }

    fn draw<B: DrawingBackend>(&self, area: DrawingArea<B, Shift>) -> Result<()> {
        let pixel =
            |(x, y): &Point| ((x * ZOOM).round().clamp(-1e5, 1e5) as i32, (y * ZOOM).round().clamp(-1e5, 1e5) as i32);
        let path = |points: &[Point]| {
            let mut path: Vec<_> = points.iter().map(pixel).collect();
            path.dedup();
            path
        };
        let draw = |shape: &Shape| match shape {
            Shape::Rectangle([a, b], colour) => area.draw(&Rectangle::new([pixel(a), pixel(b)], colour.filled())),
            Shape::Line(points, colour, width) => {
                // Segment by segment, since plotters draws spikes at the sharp corners of a wide line.
                let style = colour.stroke_width((width * ZOOM).round() as u32);
                path(points).windows(2).try_for_each(|ends| area.draw(&PathElement::new(ends.to_vec(), style)))
            }
            Shape::Area(outline, colour) => area.draw(&Polygon::new(path(outline), colour.filled())),
            Shape::Dot(centre, colour, radius) => {
                area.draw(&Circle::new(pixel(centre), (radius * ZOOM) as i32, colour.filled()))
            }
            Shape::Text(at, text, align, size, colour) => {
                let (font, anchor) = match align {
                    Align::Left => (font(size * ZOOM), HPos::Left),
                    Align::Centre => (font(size * ZOOM), HPos::Center),
                    Align::Right => (font(size * ZOOM), HPos::Right),
                    Align::Upward => (font(size * ZOOM).transform(FontTransform::Rotate270), HPos::Center),
                };
                area.draw_text(text, &font.color(colour).pos(Pos::new(anchor, VPos::Center)), pixel(at))
            }
        };
        let drawn =
            area.fill(&PAPER).and_then(|()| self.shapes.iter().try_for_each(draw)).and_then(|()| area.present());
        drawn.map_err(|cause| Error::new(format!("cannot draw a plot: {cause}")))
    }

    pub fn svg(&self) -> Result<String> {
        let (mut svg, (width, height)) = (String::new(), self.pixels());
        self.draw(SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area())?;
        let size = |zoom: f64| format!("width=\"{}\" height=\"{}\"", f64::from(width) / zoom, f64::from(height) / zoom);
        Ok(svg.replacen(&size(1.0), &size(ZOOM), 1).replacen('>', &format!("><!-- {MARK} -->"), 1))
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.pixels();
        let (mut pixels, mut png) = (vec![0; 3 * width as usize * height as usize], Vec::new());
        self.draw(BitMapBackend::with_buffer(&mut pixels, (width, height)).into_drawing_area())?;
        let mut encoder = png::Encoder::new(&mut png, width, height);
        encoder.set_color(png::ColorType::Rgb);
        let marked = encoder.add_text_chunk("Comment".into(), MARK.into());
        let encoded =
            marked.and_then(|()| encoder.write_header()).and_then(|mut writer| writer.write_image_data(&pixels));
        encoded.map_err(|cause| Error::new(format!("cannot encode a plot: {cause}")))?;
        Ok(png)
    }
}
