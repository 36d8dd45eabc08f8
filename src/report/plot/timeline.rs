//! The distance, the reads in flight and the stalls along the scan: a row for each policy, on shared scales.

use super::figure::{Align, Figure, LABEL_SIZE, MARGIN, fitted, text_width};
use super::palette::Palette;
use super::panel::Panel;
use super::scale::{Scale, number};
use crate::base::words::percent;
use crate::engine::observe::Slice;

const ROW_HEIGHT: f64 = 62.0;
const TICK_ROOM: f64 = 54.0;

type Quantity = fn(&Slice) -> f64;

pub fn draw(mut figure: Figure, rows: &[(&str, &[Slice])], palette: &Palette) -> Figure {
    let highest = |figure: Quantity| rows.iter().flat_map(|(_, slices)| *slices).map(figure).fold(1.0, f64::max);
    // Starting below 1 shows a distance of 1 as a low bar, and no stream as none.
    let mut distance = Scale::logarithmic(0.5, highest(|slice| slice.stalled).max(10.0), number);
    distance.ticks.retain(|(at, _)| at.log10().fract().abs() < 1e-9);
    let columns: [(&str, Scale, Quantity); 3] = [
        ("distance (blocks, log)", distance, |slice| slice.stalled),
        ("reads in flight", Scale::linear(0.0, highest(|slice| slice.reads_in_flight), 3.0, true, number), |slice| {
            slice.reads_in_flight
        }),
        ("time stalled", Scale::linear(0.0, 1.0, 2.0, true, percent), |slice| slice.stalled),
    ];
    let x = Scale::linear(0.0, highest(|slice| slice.end_row as f64), 4.0, false, number);
    let name_room =
        rows.iter().map(|(name, _)| text_width(name, LABEL_SIZE)).fold(0.0, f64::max).min(0.17 * figure.width);
    let width = (figure.width - 2.0 * MARGIN - name_room) / 3.0 - TICK_ROOM;
    figure.bottom += 22.0;
    for (row, (name, slices)) in rows.iter().enumerate() {
        let (top, is_last, colour) = (figure.bottom, row + 1 == rows.len(), palette.of(name));
        figure.label((MARGIN, top + ROW_HEIGHT / 2.0), &fitted(name, LABEL_SIZE, name_room + 1.0), Align::Left);
        for (column, (title, y, value)) in columns.iter().enumerate() {
            let left = MARGIN + name_room + TICK_ROOM + column as f64 * (width + TICK_ROOM);
            let x = if is_last { x.clone() } else { x.without_labels() };
            let panel = Panel { left, top, width, height: ROW_HEIGHT, x, y: y.clone() };
            panel.draw_axes(&mut figure, true);
            let steps = slices
                .iter()
                .flat_map(|slice| [slice.first_row, slice.end_row].map(|row| panel.at(row as f64, value(slice))));
            let floor = slices.last().map(|last| panel.at(last.end_row as f64, 0.0));
            figure.area([panel.at(0.0, 0.0)].into_iter().chain(steps).chain(floor).collect(), colour, 0.9);
            if row == 0 {
                panel.title(&mut figure, title);
            }
            if is_last {
                panel.x_title(&mut figure, "entries consumed");
            }
        }
        figure.bottom += ROW_HEIGHT + if is_last { 42.0 } else { 18.0 };
    }
    figure
}
