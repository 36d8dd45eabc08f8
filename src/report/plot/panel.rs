//! One chart of a figure: two scales, and marks in the data's coordinates.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::palette::{FAINT_INK, GRID, INK, PAPER};
use super::scale::Scale;
use super::text::{LABEL_SIZE, TICK_SIZE, font, pixels, text_width, truncated, wrapped};

/// The room for a line of text beside the plotting area.
const LINE: f64 = 22.0;
const TITLE_LINE: f64 = 19.0;
const LEAST_WIDTH: f64 = 150.0;
/// The room between panels, into which the last tick's label may reach.
const GAP: f64 = 16.0;

pub type Point = (f64, f64);
pub type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

/// Where a label lies from its point.
#[derive(Clone, Copy)]
pub enum Side {
    Left,
    Right,
    Above,
    On,
}

#[derive(Clone)]
enum Mark {
    Bar([Point; 2], RGBColor),
    Line(Vec<Point>, ShapeStyle),
    Area(Vec<Point>, RGBAColor),
    Dot(Point, RGBColor, f64),
}

#[derive(Clone)]
pub struct Panel {
    /// The size of the plotting area.
    pub width: f64,
    pub height: f64,
    pub title: String,
    pub x_title: String,
    pub y_title: String,
    pub has_grid: bool,
    x: Scale,
    y: Scale,
    marks: Vec<Mark>,
    labels: Vec<(Point, String, Side, RGBColor)>,
}

fn line_for(text: &str) -> f64 {
    if text.is_empty() { 0.0 } else { LINE }
}

impl Panel {
    /// Its width is set when it joins a figure.
    pub fn new((x, x_title): (Scale, &str), (y, y_title): (Scale, &str), height: f64) -> Self {
        Self {
            width: 0.0,
            height,
            title: String::new(),
            x_title: x_title.into(),
            y_title: y_title.into(),
            has_grid: true,
            x,
            y,
            marks: Vec::new(),
            labels: Vec::new(),
        }
    }

    pub fn bar(&mut self, x: [f64; 2], y: [f64; 2], colour: RGBColor) {
        self.marks.push(Mark::Bar([(x[0], y[1]), (x[1], y[0])], colour));
    }

    pub fn line(&mut self, points: Vec<Point>, colour: RGBColor, width: f64) {
        self.marks.push(Mark::Line(points, colour.stroke_width(pixels(width) as u32)));
    }

    pub fn area(&mut self, outline: Vec<Point>, colour: RGBColor, opacity: f64) {
        self.marks.push(Mark::Area(outline, colour.mix(opacity)));
    }

    pub fn dot(&mut self, centre: Point, colour: RGBColor, radius: f64) {
        self.marks.push(Mark::Dot(centre, colour, radius));
    }

    /// A label that would cover an earlier one is left out.
    pub fn label(&mut self, at: Point, text: String, side: Side, colour: RGBColor) {
        self.labels.push((at, text, side, colour));
    }

    /// The room that it needs to the left of its plotting area, and below it.
    fn label_areas(&self) -> (f64, f64) {
        (self.y.widest_label() + 12.0 + line_for(&self.y_title), LINE + line_for(&self.x_title))
    }

    /// Names along the bottom cannot be thinned out as numbers can, so each needs its room.
    pub fn least_width(&self) -> f64 {
        let names = if self.x.has_names() { self.x.ticks.len() } else { 0 };
        (names as f64 * (self.x.widest_label() + 6.0)).max(LEAST_WIDTH)
    }

    fn title_lines(&self) -> Vec<String> {
        wrapped(&self.title, LABEL_SIZE, self.width + GAP)
    }

    pub fn title_height(&self) -> f64 {
        GAP / 2.0 + TITLE_LINE * self.title_lines().len() as f64
    }

    pub fn outer_size(&self) -> (f64, f64) {
        let (left, below) = self.label_areas();
        (left + self.width + GAP, self.title_height() + self.height + below)
    }

    /// Draws it on `page`, below and to the right of `corner`.
    pub fn draw<B: DrawingBackend>(&self, page: &DrawingArea<B, Shift>, corner: Point) -> Drawn<B> {
        let ((left, below), (width, height)) = (self.label_areas(), self.outer_size());
        let area = page.clone().shrink((pixels(corner.0), pixels(corner.1)), (pixels(width), pixels(height)));
        for (line, text) in (0..).zip(self.title_lines()) {
            let corner = (pixels(left), pixels(GAP / 2.0 + TITLE_LINE * f64::from(line)));
            area.draw_text(&text, &font(LABEL_SIZE).color(&INK), corner)?;
        }
        // A name is shortened before its neighbour is left out.
        let least_room = if self.x.has_names() { 36.0 } else { 80.0 };
        let x_room = (self.width / self.x.ticks.len().max(1) as f64 - 5.0).max(least_room);
        let x = self.x.thinned(self.width, self.x.widest_label().min(x_room) + 4.0);
        let y = self.y.thinned(self.height, TICK_SIZE);
        let mut chart = ChartBuilder::on(&area)
            .margin_top(pixels(self.title_height()))
            .margin_right(pixels(GAP))
            .y_label_area_size(pixels(left))
            .x_label_area_size(pixels(below))
            .build_cartesian_2d(x.clone(), y.clone())?;
        chart
            .configure_mesh()
            .bold_line_style(GRID.mix(f64::from(self.has_grid)).stroke_width(2))
            .axis_style(FAINT_INK)
            .set_all_tick_mark_size(pixels(4.0))
            .label_style(font(TICK_SIZE).color(&FAINT_INK))
            .x_label_formatter(&|tick| x.label(*tick, x_room))
            .y_label_formatter(&|tick| y.label(*tick, self.y.widest_label()))
            .axis_desc_style(font(LABEL_SIZE).color(&INK))
            .x_desc(truncated(&self.x_title, LABEL_SIZE, self.width + 30.0))
            .y_desc(truncated(&self.y_title, LABEL_SIZE, self.height + 40.0))
            .draw()?;
        self.marks.iter().try_for_each(|mark| draw_mark(chart.plotting_area(), mark))?;
        self.draw_labels(page, &|point| chart.backend_coord(&point))
    }

    fn draw_labels<B: DrawingBackend>(
        &self,
        page: &DrawingArea<B, Shift>,
        pixel_of: &dyn Fn(Point) -> (i32, i32),
    ) -> Drawn<B> {
        let (mut taken, line) = (Vec::<(i32, i32, i32)>::new(), pixels(TICK_SIZE));
        for (point, text, side, colour) in &self.labels {
            let text = truncated(text, TICK_SIZE, self.width);
            let ((x, y), half) = (pixel_of(*point), pixels(text_width(&text, TICK_SIZE) / 2.0 + 1.0));
            let (x, y) = match side {
                Side::Left => (x - half - pixels(7.0), y),
                Side::Right => (x + half + pixels(7.0), y),
                Side::Above => (x, y - pixels(9.0)),
                Side::On => (x, y),
            };
            if taken
                .iter()
                .any(|(left, right, middle)| (y - middle).abs() < line && x - half < *right && *left < x + half)
            {
                continue;
            }
            taken.push((x - half, x + half, y));
            if !matches!(side, Side::On) {
                // Grid lines would run through the text.
                page.draw(&Rectangle::new(
                    [(x - half, y - line / 2), (x + half, y + line / 2)],
                    PAPER.mix(0.7).filled(),
                ))?;
            }
            page.draw_text(&text, &font(TICK_SIZE).color(colour).pos(Pos::new(HPos::Center, VPos::Center)), (x, y))?;
        }
        Ok(())
    }
}

fn draw_mark<B: DrawingBackend>(area: &DrawingArea<B, Cartesian2d<Scale, Scale>>, mark: &Mark) -> Drawn<B> {
    // A timeline has more points than pixels.
    let distinct = |points: &[Point]| {
        let mut points = points.to_vec();
        points.dedup_by_key(|point| area.map_coordinate(point));
        points
    };
    match mark {
        Mark::Bar(corners, colour) => area.draw(&Rectangle::new(*corners, colour.filled())),
        // Segment by segment, since plotters draws spikes at the sharp corners of a wide line.
        Mark::Line(points, style) => {
            distinct(points).windows(2).try_for_each(|ends| area.draw(&PathElement::new(ends.to_vec(), *style)))
        }
        Mark::Area(outline, colour) => area.draw(&Polygon::new(distinct(outline), colour.filled())),
        Mark::Dot(centre, colour, radius) => area.draw(&Circle::new(*centre, pixels(*radius), colour.filled())),
    }
}
