//! What happened along the scan: every policy's look-ahead on one plot for each scan, and then a row for each timeline.

use super::figure::Figure;
use super::loops;
use super::palette::{Palette, line_weight};
use super::panel::Panel;
use super::scale::{Scale, number};
use crate::base::format::percent;
use crate::engine::observe::Slice;
use crate::study::timelines::NamedTimeline;

const ROW_HEIGHT: f64 = 44.0;
/// More backends than this would not be legible.
const MAX_ROWS: usize = 40;

type Quantity = fn(&Slice) -> f64;

pub fn draw(mut figure: Figure, timelines: &[&NamedTimeline], palette: &Palette) -> Figure {
    let top_level: Vec<_> =
        timelines.iter().copied().filter(|named| named.client.is_none() && !named.timeline.is_of_server).collect();
    if timelines.iter().all(|named| !named.timeline.is_of_server) || top_level.iter().any(|named| has_stream(named)) {
        draw_look_ahead(&mut figure, &top_level, palette, 240.0);
    }
    draw_rows(&mut figure, &timelines[..timelines.len().min(MAX_ROWS)], palette);
    figure
}

pub fn draw_look_ahead(figure: &mut Figure, timelines: &[&NamedTimeline], palette: &Palette, height: f64) {
    let mut scans: Vec<Vec<&NamedTimeline>> = Vec::new();
    for named in timelines {
        let number = named.scan.map_or(0, |(number, _)| number);
        scans.resize_with(scans.len().max(number + 1), Vec::new);
        scans[number].push(named);
    }
    let draws_all = scans.iter().any(|scan| loops::has_many(scan));
    let is_drawn =
        |policy: &&str| draws_all || timelines.iter().any(|named| named.policy == *policy && has_stream(named));
    let policies = scans.first().into_iter().flatten().map(|named| named.policy.as_str());
    figure.legend(policies.filter(is_drawn).map(|policy| (policy, palette.of(policy))));
    let height = if scans.len() > 1 { height.min(170.0) } else { height };
    for scan in &scans {
        let draw = if loops::has_many(scan) { loops::draw } else { draw_along_scan };
        draw(figure, scan, palette, height);
    }
}

fn has_stream(named: &NamedTimeline) -> bool {
    named.timeline.ahead.iter().any(|(_, ahead)| *ahead > 0)
}

fn draw_along_scan(figure: &mut Figure, timelines: &[&NamedTimeline], palette: &Palette, height: f64) {
    let streams: Vec<_> = timelines.iter().filter(|named| has_stream(named)).collect();
    let points = || timelines.iter().flat_map(|named| &named.timeline.ahead);
    let x = Scale::linear(0.0, points().map(|(row, _)| *row as f64).fold(1.0, f64::max), 10, number);
    // The scale begins below 1, and its floor stands for having no stream.
    let y = Scale::logarithmic(0.6, 1.3 * points().map(|(_, ahead)| f64::from(*ahead)).fold(8.0, f64::max), number);
    let mut panel = Panel::new((x, "entries consumed"), (y, "blocks, log scale"), height);
    let scan = timelines.first().and_then(|named| named.scan_name()).map_or(String::new(), |scan| format!("{scan}: "));
    panel.title = format!("{scan}look-ahead achieved at each block switch (below 1 there is no stream)");
    for (number, named) in streams.iter().enumerate() {
        let line = named.timeline.ahead.iter().map(|(row, ahead)| (*row as f64, f64::from(*ahead)));
        panel.line(line.collect(), palette.of(&named.policy), 0.6 + 1.4 * line_weight(number, streams.len()));
    }
    figure.row(vec![panel]);
}

/// Each row has its own backend's scan along the bottom, as a share, since clients' scans differ in length.
pub fn draw_rows(figure: &mut Figure, rows: &[&NamedTimeline], palette: &Palette) {
    let slices = rows.iter().flat_map(|named| &named.timeline.slices);
    let deepest = slices.map(|slice| slice.reads_in_flight).fold(1.0, f64::max);
    let columns: [(&str, Scale, Quantity); 2] = [
        ("its own reads in flight", Scale::linear(0.0, deepest, 4, number), |slice| slice.reads_in_flight),
        ("time stalled", Scale::linear(0.0, 1.0, 3, percent), |slice| slice.stalled),
    ];
    let has_server = rows.iter().any(|named| named.timeline.is_of_server);
    let progress = if has_server { "share of its work done" } else { "share of its entries consumed" };
    for (row, named) in rows.iter().enumerate() {
        let slices = &named.timeline.slices;
        let length = slices.last().map_or(1, |last| last.end_row.max(1)) as f64;
        let x_title = if row + 1 == rows.len() { progress } else { "" };
        let panel = |(title, y, value): &(&str, Scale, Quantity)| {
            let mut panel = Panel::new((Scale::linear(0.0, 1.0, 6, percent), x_title), (y.clone(), ""), ROW_HEIGHT);
            panel.title = format!("{}: {title}", named.name());
            let steps = slices.iter().flat_map(|s| [s.first_row, s.end_row].map(|row| (row as f64 / length, value(s))));
            let outline = [(0.0, 0.0)].into_iter().chain(steps).chain([(1.0, 0.0)]);
            panel.area(outline.collect(), palette.of(&named.policy), if named.client.is_some() { 0.5 } else { 0.9 });
            panel
        };
        figure.row(columns.iter().map(panel).collect());
    }
}
