//! The edges along a key. With a second key they are the boundaries of a map, and otherwise marks on the speed-up.

use plotters::style::RGBColor;

use super::colour_key::ColourKey;
use super::figure::Figure;
use super::palette::{BAD, FAINT_INK, INK, Palette, line_weight};
use super::panel::{Panel, Point, Side};
use super::scale::{Scale, number};
use super::text::TICK_SIZE;
use crate::base::error::Result;
use crate::base::spacing::Spacing;
use crate::report::setting::setting;
use crate::scenario::{StoredScenario, UNNAMED};
use crate::study::edges::search::Past;
use crate::study::edges::{Boundaries, Edge, EdgeMap, EdgeSearch, Kind, Line};
use crate::study::grid::Axis;

const WIDTH: f64 = 900.0;
const MOST_PANELS: usize = 18;

pub fn edges(search: &EdgeSearch, map: &EdgeMap) -> Result<Figure> {
    let stored = StoredScenario::of(&search.sweep)?;
    let what = format!("look-ahead collapses, and where it starts to lose to {}", map.baseline);
    let title = if stored.name == UNNAMED { format!("Where {what}") } else { format!("{}: where {what}", stored.name) };
    let subtitle = format!("Simulated under {} seeds: {}", search.seeds, setting(&stored));
    let mut figure = Figure::new(WIDTH, &title, &subtitle);
    let along = &search.along;
    let x = (Scale::spaced(along.ends, along.spacing(), along.unit), along.key.as_str());
    let second = if let [second, _] = &search.sweep.axes[..] { Some(Axis::of(second)) } else { None };
    match second.as_ref().and_then(|axis| Some((axis, axis.numbers.as_ref()?))) {
        Some((axis, (rows, unit))) if rows.len() > 2 && rows.is_sorted_by(|a, b| a < b) => {
            let ends = [rows[0], rows[rows.len() - 1]];
            let spacing = Spacing::between(ends[0], ends[1], ends[1] > 1.0);
            let blank = Panel::new(x, (Scale::spaced(ends, spacing, *unit), &axis.title()), 0.0);
            Map { search, map, blank, rows, spacing }.draw(&mut figure);
        }
        _ => draw_along_one_key(&mut figure, map, x),
    }
    Ok(figure)
}

fn draw_along_one_key(figure: &mut Figure, map: &EdgeMap, x: (Scale, &str)) {
    let lines = &map.lines[..map.lines.len().min(MOST_PANELS)];
    let speedups = || lines.iter().flat_map(|line| &line.speedups).flat_map(|(_, all)| all.iter().copied());
    let (bottom, top) = (speedups().fold(1.0, f64::min) / 1.3, speedups().fold(1.0, f64::max) * 1.3);
    let y = Scale::logarithmic(bottom, top, |speedup| format!("{}x", number(speedup)));
    let colour_of = |kind| if kind == Kind::Collapse { INK } else { BAD };
    let loses = format!("it starts to lose to {}", map.baseline);
    figure.legend([("look-ahead collapses", colour_of(Kind::Collapse)), (&loses, colour_of(Kind::BreakEven))]);
    let key = "Half of the seeds are past an edge at its line, and from a tenth to nine tenths in its band. Each dot is a seed.";
    figure.paragraph(key, TICK_SIZE, FAINT_INK);
    let palette = Palette::new(&policies_of(map));
    let panel = |line: &Line| {
        let height = if lines.len() == 1 { 340.0 } else { 210.0 };
        let mut panel = Panel::new(x.clone(), (y.clone(), &format!("speed-up over {}", map.baseline)), height);
        panel.title =
            if line.params.is_empty() { line.policy.clone() } else { format!("{}: {}", line.policy, line.params) };
        for (kind, boundaries) in &line.boundaries {
            for edge in &boundaries.edges {
                let band = vec![(edge.low, bottom), (edge.low, top), (edge.high, top), (edge.high, bottom)];
                panel.area(band, colour_of(kind), 0.13);
                panel.line(
                    vec![(edge.at, bottom), (edge.at, top)],
                    colour_of(kind),
                    2.0 * line_weight(kind as usize, 2),
                );
            }
        }
        let (colour, ends) = (palette.of(&line.policy), [0, line.speedups.len() - 1]);
        panel.line(ends.map(|end| (line.speedups[end].0, 1.0)).into(), FAINT_INK, 1.0);
        panel.line(line.median_speedups().collect(), colour, 2.0);
        for (value, speedups) in &line.speedups {
            speedups.iter().for_each(|speedup| panel.dot((*value, *speedup), colour, 2.5));
        }
        panel
    };
    figure.small_multiples(lines.iter().map(panel).collect(), lines.len().min(2));
}

fn policies_of(map: &EdgeMap) -> Vec<&str> {
    let of_first_row = map.lines.iter().take_while(|line| line.params == map.lines[0].params);
    of_first_row.map(|line| line.policy.as_str()).collect()
}

struct Map<'a> {
    search: &'a EdgeSearch,
    map: &'a EdgeMap,
    blank: Panel,
    /// The second key's values.
    rows: &'a [f64],
    spacing: Spacing,
}

/// One policy's edges of one kind, on one row.
type Row<'a> = (usize, &'a Boundaries);

impl Map<'_> {
    fn draw(&self, figure: &mut Figure) {
        let policies = policies_of(self.map);
        let palette = Palette::new(&policies);
        figure.legend(policies.iter().map(|policy| (*policy, palette.of(policy))));
        let loses = format!("Shaded: it is slower than {}", self.map.baseline);
        let titles = [(Kind::Collapse, "Shaded: look-ahead has collapsed"), (Kind::BreakEven, &loses)];
        let overview = |(kind, title): (Kind, &str)| {
            let mut panel = self.panel(title, 330.0);
            let mut longest = Vec::new();
            for (number, policy) in policies.iter().enumerate() {
                self.shade(&mut panel, policy, kind, palette.of(policy));
                let width = 1.6 + 1.6 * line_weight(number, policies.len());
                let boundaries = self.draw_boundaries(&mut panel, policy, kind, palette.of(policy), width);
                longest.extend(boundaries.into_iter().max_by_key(Vec::len).map(|points| (*policy, points)));
            }
            for (number, (policy, points)) in longest.iter().enumerate() {
                // Each label has a height of its own, since boundaries often coincide.
                let place = points[points.len() * (longest.len() - number) / (longest.len() + 1)];
                let others = longest.iter().filter(|(other, _)| other != policy).map(|(_, points)| &points[..]);
                panel.label(place, (*policy).into(), self.roomier_side(place, others), palette.of(policy));
            }
            panel
        };
        figure.small_multiples(titles.map(overview).into(), 2);
        let key = "Half of the seeds are past an edge at its line, and from a tenth to nine tenths in its band.";
        figure.paragraph(key, TICK_SIZE, FAINT_INK);
        self.draw_speedups(figure, &policies[..policies.len().min(MOST_PANELS)]);
    }

    /// The side of a point that has more room before another boundary, or before the end of the range.
    fn roomier_side<'p>(&self, (x, y): Point, others: impl Iterator<Item = &'p [Point]>) -> Side {
        let along = &self.search.along;
        let at_same_height = others.filter_map(|points| points.iter().find(|point| point.1 == y)).map(|point| point.0);
        let offset = |other: f64| along.spacing().place_of(other) - along.spacing().place_of(x);
        let nearest = at_same_height.chain(along.ends).map(offset).filter(|offset| *offset != 0.0);
        let is_to_the_left = nearest.min_by(|a, b| a.abs().total_cmp(&b.abs())).is_some_and(|offset| offset < 0.0);
        if is_to_the_left { Side::Right } else { Side::Left }
    }

    fn panel(&self, title: &str, height: f64) -> Panel {
        let mut panel = self.blank.clone();
        (panel.title, panel.height) = (title.into(), height);
        panel
    }

    fn lines_of(&self, policy: &str) -> impl Iterator<Item = (usize, &Line)> {
        self.map.lines.iter().filter(move |line| line.policy == policy).enumerate()
    }

    /// Neighbouring rows whose edges have the same sides, so that they can be joined.
    fn alike_rows(&self, policy: &str, kind: Kind) -> Vec<Vec<Row<'_>>> {
        let rows: Vec<Row> = self.lines_of(policy).map(|(row, line)| (row, &line.boundaries[kind])).collect();
        let shape = |(_, own): &Row| (own.throughout, Vec::from_iter(own.edges.iter().map(|edge| edge.past)));
        rows.chunk_by(|a, b| shape(a) == shape(b)).map(<[Row]>::to_vec).collect()
    }

    /// From halfway to the row below to halfway to the row above.
    fn extent_of(&self, row: usize) -> [f64; 2] {
        let neighbours = [row.saturating_sub(1), (row + 1).min(self.rows.len() - 1)];
        neighbours.map(|other| self.spacing.part_way([self.rows[row], self.rows[other]], 0.5))
    }

    /// A line through these rows, which reaches to the ends of their extent.
    fn through(&self, rows: &[Row], x: impl Fn(&Boundaries) -> f64) -> Vec<Point> {
        let (first, last) = (rows[0], rows[rows.len() - 1]);
        let points = rows.iter().map(|(row, boundaries)| (x(boundaries), self.rows[*row]));
        let (start, end) = ((x(first.1), self.extent_of(first.0)[0]), (x(last.1), self.extent_of(last.0)[1]));
        [start].into_iter().chain(points).chain([end]).collect()
    }

    fn between(
        &self,
        rows: &[Row],
        left: impl Fn(&Boundaries) -> f64,
        right: impl Fn(&Boundaries) -> f64,
    ) -> Vec<Point> {
        self.through(rows, left).into_iter().chain(self.through(rows, right).into_iter().rev()).collect()
    }

    fn shade(&self, panel: &mut Panel, policy: &str, kind: Kind, colour: RGBColor) {
        let [low, high] = self.search.along.ends;
        for rows in self.alike_rows(policy, kind) {
            let Boundaries { edges, throughout } = rows[0].1;
            // Stretch n lies between edge n - 1 and edge n.
            for n in 0..=edges.len() {
                let is_past = match (edges.get(n), edges.last()) {
                    (Some(next), _) => next.past == Past::Below,
                    (None, Some(last)) => last.past == Past::Above,
                    (None, None) => *throughout == Some(true),
                };
                let left = |row: &Boundaries| n.checked_sub(1).map_or(low, |before| row.edges[before].at);
                let right = |row: &Boundaries| row.edges.get(n).map_or(high, |edge| edge.at);
                if is_past {
                    panel.area(self.between(&rows, left, right), colour, 0.09);
                }
            }
        }
    }

    /// Returns the lines that it has drawn.
    fn draw_boundaries(
        &self,
        panel: &mut Panel,
        policy: &str,
        kind: Kind,
        colour: RGBColor,
        width: f64,
    ) -> Vec<Vec<Point>> {
        let mut drawn = Vec::new();
        for rows in self.alike_rows(policy, kind) {
            for n in 0..rows[0].1.edges.len() {
                let of_edge = |part: fn(&Edge) -> f64| move |row: &Boundaries| part(&row.edges[n]);
                panel.area(self.between(&rows, of_edge(|edge| edge.low), of_edge(|edge| edge.high)), colour, 0.16);
                drawn.push(self.through(&rows, of_edge(|edge| edge.at)));
            }
        }
        drawn.iter().for_each(|points| panel.line(points.clone(), colour, width));
        drawn
    }

    /// What is at stake on each side of a collapse.
    fn draw_speedups(&self, figure: &mut Figure, policies: &[&str]) {
        let speedups = self.map.lines.iter().flat_map(Line::median_speedups);
        let extreme = speedups.map(|(_, speedup)| speedup.max(1.0 / speedup)).fold(1.25, f64::max);
        let colours = ColourKey { is_ratio: true, extreme };
        figure.heading("");
        colours.draw(figure, &format!("speed-up over {}", self.map.baseline));
        let panel = |policy: &&str| {
            let mut panel = self.panel(policy, 170.0);
            panel.has_grid = false;
            for (row, line) in self.lines_of(policy) {
                let cells: Vec<(f64, f64)> = line.median_speedups().collect();
                for (n, (value, speedup)) in cells.iter().enumerate() {
                    let neighbours = [n.saturating_sub(1), (n + 1).min(cells.len() - 1)];
                    let x = neighbours.map(|other| self.search.along.spacing().part_way([*value, cells[other].0], 0.5));
                    panel.bar(x, self.extent_of(row), colours.colour(*speedup));
                }
            }
            self.draw_boundaries(&mut panel, policy, Kind::Collapse, INK, 2.5);
            self.draw_boundaries(&mut panel, policy, Kind::BreakEven, BAD, 1.0);
            panel
        };
        let columns = if policies.len() == 4 { 2 } else { policies.len().min(3) };
        figure.small_multiples(policies.iter().map(panel).collect(), columns);
        figure.paragraph(
            "Look-ahead collapses at the black line, and starts to lose at the red one.",
            TICK_SIZE,
            FAINT_INK,
        );
    }
}
