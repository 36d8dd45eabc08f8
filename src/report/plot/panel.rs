//! One pair of axes within a figure.

use plotters::style::RGBColor;

use super::figure::{Align, Figure, LABEL_SIZE, Point, fitted, text_width};
use super::palette::{FAINT_INK, GRID, INK};
use super::scale::Scale;

pub const TICK_SIZE: f64 = 13.0;

pub struct Panel {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
    pub x: Scale,
    pub y: Scale,
}

/// The room that a scale's labels need beside a panel.
pub fn label_room(scale: &Scale) -> f64 {
    let step = scale.ticks.len().div_ceil(200).max(1);
    scale.ticks.iter().step_by(step).map(|(_, label)| text_width(label, TICK_SIZE)).fold(0.0, f64::max).min(190.0)
        + 10.0
}

impl Panel {
    pub fn at(&self, x: f64, y: f64) -> Point {
        (self.left + self.width * self.x.place(x), self.top + self.height * (1.0 - self.y.place(y)))
    }

    pub fn bottom(&self) -> f64 {
        self.top + self.height
    }

    /// Labels that would collide are left out.
    pub fn draw_axes(&self, figure: &mut Figure, grid: bool) {
        let (right, bottom) = (self.left + self.width, self.bottom());
        let room = (self.width / self.x.ticks.len().max(1) as f64 - 4.0).max(80.0);
        let widest =
            self.x.ticks.iter().take(200).map(|(_, label)| text_width(label, TICK_SIZE).min(room)).fold(0.0, f64::max);
        let mut last = f64::MIN;
        for (value, label) in &self.x.ticks {
            let x = self.at(*value, 0.0).0;
            if (x - last).abs() >= widest + 4.0 {
                last = x;
                figure.line(vec![(x, if grid { self.top } else { bottom }), (x, bottom + 4.0)], GRID, 1.0);
                figure.text((x, bottom + 13.0), &fitted(label, TICK_SIZE, room), Align::Centre, TICK_SIZE, FAINT_INK);
            }
        }
        last = f64::MIN;
        for (value, label) in &self.y.ticks {
            let y = self.at(0.0, *value).1;
            if (y - last).abs() >= TICK_SIZE {
                last = y;
                figure.line(vec![(self.left - 3.0, y), (if grid { right } else { self.left }, y)], GRID, 1.0);
                figure.text((self.left - 6.0, y), &fitted(label, TICK_SIZE, 190.0), Align::Right, TICK_SIZE, FAINT_INK);
            }
        }
        figure.line(vec![(self.left, bottom), (right, bottom)], FAINT_INK, 1.0);
    }

    pub fn title(&self, figure: &mut Figure, title: &str) {
        figure.label((self.left, self.top - 12.0), &fitted(title, LABEL_SIZE, self.width + 14.0), Align::Left);
    }

    pub fn x_title(&self, figure: &mut Figure, title: &str) {
        figure.label(
            (self.left + self.width / 2.0, self.bottom() + 33.0),
            &fitted(title, LABEL_SIZE, self.width + 30.0),
            Align::Centre,
        );
    }

    pub fn y_title(&self, figure: &mut Figure, title: &str) {
        let at = (self.left - label_room(&self.y) - 10.0, self.top + self.height / 2.0);
        figure.text(at, &fitted(title, LABEL_SIZE, self.height + 70.0), Align::Upward, LABEL_SIZE, INK);
    }

    /// A rectangle between two points in the data's coordinates.
    pub fn fill(&self, figure: &mut Figure, x: [f64; 2], y: [f64; 2], colour: RGBColor) {
        figure.rectangle(self.at(x[0], y[1]), self.at(x[1], y[0]), colour);
    }

    /// One cell of a panel whose scales are both bands.
    pub fn fill_cell(&self, figure: &mut Figure, column: usize, row: usize, colour: RGBColor) {
        let band = |n: usize| [n as f64 - 0.5, n as f64 + 0.5];
        self.fill(figure, band(column), band(row), colour);
    }
}

/// Panels with the same scales, in rows across a figure.
pub struct Multiples<'a> {
    pub count: usize,
    pub columns: usize,
    pub height: f64,
    pub x: (&'a Scale, &'a str),
    pub y: (&'a Scale, &'a str),
}

impl Multiples<'_> {
    /// Lays the panels out with their axis titles, and moves the figure's bottom below them.
    pub fn lay_out(&self, figure: &mut Figure) -> Vec<Panel> {
        let room = label_room(self.y.0);
        let left = 36.0 + room;
        let width = (figure.width - left - 30.0 + room + 16.0) / self.columns as f64 - room - 16.0;
        let (top, row_height) = (figure.bottom + 22.0, self.height + 58.0);
        let panel = |n: usize| {
            let (column, row) = (n % self.columns, n / self.columns);
            let (left, top) = (left + column as f64 * (width + room + 16.0), top + row as f64 * row_height);
            let panel = Panel {
                left,
                top,
                width: width.max(20.0),
                height: self.height,
                x: self.x.0.clone(),
                y: self.y.0.clone(),
            };
            if column == 0 {
                panel.y_title(figure, self.y.1);
            }
            if row == (self.count - 1) / self.columns {
                panel.x_title(figure, self.x.1);
            }
            panel
        };
        let panels: Vec<Panel> = (0..self.count).map(panel).collect();
        figure.bottom = panels.last().map_or(top, Panel::bottom) + 46.0;
        panels
    }
}
