//! A picture as a stack of text, legends and panels, and its two renderings.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::palette::{FAINT_INK, INK, PAPER};
use super::panel::{Drawn, Panel, Point};
use super::text::{LABEL_SIZE, ZOOM, font, pixels, text_width, truncated, wrapped};
use crate::base::error::{Error, Result};

const MARGIN: f64 = 18.0;

enum Part {
    Text(String, f64, RGBColor),
    Swatch(RGBColor),
    Panel(Box<Panel>),
}

pub struct Figure {
    pub width: f64,
    /// Where the next part goes.
    bottom: f64,
    /// Each with its upper left corner.
    parts: Vec<(Point, Part)>,
}

impl Figure {
    pub fn untitled(width: f64) -> Self {
        Self { width, bottom: 6.0, parts: Vec::new() }
    }

    pub fn new(width: f64, title: &str, subtitle: &str) -> Self {
        let mut figure = Self::untitled(width);
        figure.bottom += 8.0;
        figure.paragraph(title, 21.0, INK);
        figure.paragraph(subtitle, LABEL_SIZE, FAINT_INK);
        figure.bottom += 8.0;
        figure
    }

    pub fn paragraph(&mut self, text: &str, size: f64, colour: RGBColor) {
        for line in wrapped(text, size, self.width - 2.0 * MARGIN) {
            self.parts.push(((MARGIN, self.bottom), Part::Text(line, size, colour)));
            self.bottom += 1.25 * size;
        }
    }

    /// For the rows that follow.
    pub fn heading(&mut self, text: &str) {
        self.bottom += 4.0;
        self.paragraph(text, LABEL_SIZE, INK);
    }

    /// In rows of its own. plotters would put it inside one chart, where it covers data.
    pub fn legend<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, RGBColor)>) {
        let mut x = MARGIN;
        for (name, colour) in entries {
            let name = truncated(name, LABEL_SIZE, 280.0);
            let width = 38.0 + text_width(&name, LABEL_SIZE);
            if x + width > self.width {
                x = MARGIN;
                self.bottom += 20.0;
            }
            self.parts.push(((x, self.bottom + 3.0), Part::Swatch(colour)));
            self.parts.push(((x + 20.0, self.bottom + 3.0), Part::Text(name, LABEL_SIZE, INK)));
            x += width;
        }
        self.bottom += 26.0;
    }

    /// Adds panels side by side, and shares the width out among them.
    pub fn row(&mut self, panels: Vec<Panel>) {
        let width = self.panel_width(&panels);
        self.place(panels, width);
    }

    /// The most columns, up to `wanted`, in which panels like this one stay legible, and their width then.
    pub fn columns_for(&self, panel: &Panel, wanted: usize) -> (usize, f64) {
        let width =
            |columns: usize| (self.width - 2.0 * MARGIN) / columns as f64 - (panel.outer_size().0 - panel.width);
        let columns = (1..=wanted).rfind(|columns| width(*columns) >= panel.least_width()).unwrap_or(1);
        (columns, width(columns))
    }

    /// Adds panels that have the same scales, in rows. The axes' titles stand only along the outer edges.
    pub fn small_multiples(&mut self, mut panels: Vec<Panel>, most_columns: usize) {
        let Some((columns, _)) = panels.first().map(|panel| self.columns_for(panel, most_columns)) else { return };
        let last_row = (panels.len() - 1) / columns;
        for (index, panel) in panels.iter_mut().enumerate() {
            if index % columns > 0 {
                panel.y_title.clear();
            }
            if index / columns < last_row {
                panel.x_title.clear();
            }
        }
        let width = self.panel_width(&panels[..columns.min(panels.len())]);
        panels.chunks(columns).for_each(|row| self.place(row.to_vec(), width));
    }

    fn panel_width(&self, row: &[Panel]) -> f64 {
        let around: f64 = row.iter().map(|panel| panel.outer_size().0 - panel.width).sum();
        ((self.width - 2.0 * MARGIN - around) / row.len() as f64).max(20.0)
    }

    /// Adds a row of panels whose plotting areas have this width.
    pub fn place(&mut self, mut panels: Vec<Panel>, width: f64) {
        panels.iter_mut().for_each(|panel| panel.width = width);
        let title_height = panels.iter().map(Panel::title_height).fold(0.0, f64::max);
        let mut left = MARGIN;
        // A shorter title starts lower, so that the plotting areas are level.
        let tops: Vec<f64> = panels.iter().map(|panel| self.bottom + title_height - panel.title_height()).collect();
        for (panel, top) in panels.into_iter().zip(tops) {
            let (outer_width, outer_height) = panel.outer_size();
            self.parts.push(((left, top), Part::Panel(panel.into())));
            left += outer_width;
            self.bottom = self.bottom.max(top + outer_height + 4.0);
        }
    }

    fn size(&self) -> (u32, u32) {
        (pixels(self.width) as u32, pixels(self.bottom.ceil() + 8.0) as u32)
    }

    fn draw<B: DrawingBackend>(&self, page: DrawingArea<B, Shift>) -> Result<()> {
        let draw = |((x, y), part): &(Point, Part)| -> Drawn<B> {
            let corner = (pixels(*x), pixels(*y));
            match part {
                Part::Text(text, size, colour) => page.draw_text(text, &font(*size).color(colour), corner),
                Part::Swatch(colour) => {
                    page.draw(&Rectangle::new([corner, (pixels(x + 14.0), pixels(y + 12.0))], colour.filled()))
                }
                Part::Panel(panel) => panel.draw(&page, (*x, *y)),
            }
        };
        let drawn = page.fill(&PAPER).and_then(|()| self.parts.iter().try_for_each(draw)).and_then(|()| page.present());
        drawn.map_err(|cause| Error::new(format!("cannot draw a plot: {cause}")))
    }

    pub fn svg(&self) -> Result<String> {
        let (mut svg, (width, height)) = (String::new(), self.size());
        self.draw(SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area())?;
        let size = |zoom: f64| format!("width=\"{}\" height=\"{}\"", f64::from(width) / zoom, f64::from(height) / zoom);
        Ok(svg.replacen(&size(1.0), &size(ZOOM), 1))
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.size();
        let (mut pixels, mut png) = (vec![0; 3 * width as usize * height as usize], Vec::new());
        self.draw(BitMapBackend::with_buffer(&mut pixels, (width, height)).into_drawing_area())?;
        let mut encoder = png::Encoder::new(&mut png, width, height);
        encoder.set_color(png::ColorType::Rgb);
        let encoded = encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        encoded.map_err(|cause| Error::new(format!("cannot encode a plot: {cause}")))?;
        Ok(png)
    }
}
