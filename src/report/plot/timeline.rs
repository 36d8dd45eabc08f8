//! What happened along the scan: every policy's look-ahead on one plot, and then a row for each backend.

use super::figure::{Align, Figure, LABEL_SIZE, MARGIN, fitted, text_width};
use super::palette::{Palette, line_weight};
use super::panel::{Multiples, Panel};
use super::scale::{Scale, number};
use crate::base::words::percent;
use crate::engine::observe::Slice;
use crate::study::sweep::NamedTimeline;

const ROW_HEIGHT: f64 = 44.0;
const TICK_ROOM: f64 = 54.0;
/// More backends than this would not be legible.
const MAX_ROWS: usize = 40;

type Quantity = fn(&Slice) -> f64;

pub fn draw(mut figure: Figure, timelines: &[&NamedTimeline], palette: &Palette) -> Figure {
    let top_level: Vec<_> = timelines.iter().copied().filter(|named| named.client.is_none()).collect();
    draw_look_ahead(&mut figure, &top_level, palette, 240.0);
    draw_rows(&mut figure, &timelines[..timelines.len().min(MAX_ROWS)], palette);
    figure
}

pub fn draw_look_ahead(figure: &mut Figure, timelines: &[&NamedTimeline], palette: &Palette, height: f64) {
    let streams: Vec<_> =
        timelines.iter().filter(|named| named.timeline.ahead.iter().any(|(_, ahead)| *ahead > 0)).collect();
    let points = || timelines.iter().flat_map(|named| &named.timeline.ahead);
    let x = Scale::linear(0.0, points().map(|(row, _)| *row as f64).fold(1.0, f64::max), 8.0, false, number);
    // The scale begins below 1, and its floor stands for having no stream.
    let y = Scale::logarithmic(0.6, 1.3 * points().map(|(_, ahead)| f64::from(*ahead)).fold(8.0, f64::max), number);
    figure.legend(streams.iter().map(|named| (named.policy.as_str(), palette.of(&named.policy))));
    figure.bottom -= 12.0;
    let layout = Multiples { count: 1, columns: 1, height, x: (&x, "entries consumed"), y: (&y, "blocks, log scale") };
    let panel = &layout.lay_out(figure)[0];
    panel.draw_axes(figure, true);
    panel.title(figure, "look-ahead achieved at each block switch (the floor is no stream)");
    for (place, named) in streams.iter().enumerate() {
        let line = named.timeline.ahead.iter().map(|(row, ahead)| panel.at(*row as f64, f64::from(*ahead)));
        figure.line(line.collect(), palette.of(&named.policy), 0.6 + 1.4 * line_weight(place, streams.len()));
    }
}

/// Each row has its own backend's scan along the bottom, as a share, since clients' scans differ in length.
fn draw_rows(figure: &mut Figure, rows: &[&NamedTimeline], palette: &Palette) {
    let slices = rows.iter().flat_map(|named| &named.timeline.slices);
    let deepest = slices.map(|slice| slice.reads_in_flight).fold(1.0, f64::max);
    let columns: [(&str, Scale, Quantity); 2] = [
        ("its own reads in flight", Scale::linear(0.0, deepest, 2.0, true, number), |slice| slice.reads_in_flight),
        ("time stalled", Scale::linear(0.0, 1.0, 1.0, true, percent), |slice| slice.stalled),
    ];
    let x = Scale::linear(0.0, 1.0, 5.0, false, percent);
    let widest = rows.iter().map(|named| text_width(&named.name(), LABEL_SIZE)).fold(0.0, f64::max);
    let name_room = widest.min(0.25 * figure.width);
    let width = (figure.width - 2.0 * MARGIN - name_room) / 2.0 - TICK_ROOM - 4.0;
    figure.bottom += 26.0;
    for (row, named) in rows.iter().enumerate() {
        let (top, is_last, slices) = (figure.bottom, row + 1 == rows.len(), &named.timeline.slices);
        let length = slices.last().map_or(1, |last| last.end_row.max(1)) as f64;
        figure.label(
            (MARGIN, top + ROW_HEIGHT / 2.0),
            &fitted(&named.name(), LABEL_SIZE, name_room + 1.0),
            Align::Left,
        );
        for (column, (title, y, value)) in columns.iter().enumerate() {
            let left = MARGIN + name_room + TICK_ROOM + column as f64 * (width + TICK_ROOM);
            let x = if is_last { x.clone() } else { x.without_labels() };
            let panel = Panel { left, top, width, height: ROW_HEIGHT, x, y: y.clone() };
            panel.draw_axes(figure, true);
            let steps =
                slices.iter().flat_map(|s| [s.first_row, s.end_row].map(|row| panel.at(row as f64 / length, value(s))));
            let outline = [panel.at(0.0, 0.0)].into_iter().chain(steps).chain([panel.at(1.0, 0.0)]);
            figure.area(outline.collect(), palette.of(&named.policy), if named.client.is_some() { 0.5 } else { 0.9 });
            if row == 0 {
                panel.title(figure, title);
            }
            if is_last {
                panel.x_title(figure, "share of its entries consumed");
            }
        }
        figure.bottom += ROW_HEIGHT + if is_last { 42.0 } else { 18.0 };
    }
}
