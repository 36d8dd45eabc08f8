//! Each policy's elapsed time, split by cause.

use super::figure::Figure;
use super::palette::{INK, rgb};
use super::panel::{Panel, Side};
use super::scale::{Scale, number};
use crate::base::format::{time, time_unit};
use crate::engine::Metrics;
use crate::study::cell::Cell;

type Cause = (&'static str, u32, fn(&Metrics) -> f64);

/// In Paul Tol's light set, to keep them apart from the policies' colours.
const CAUSES: [Cause; 12] = [
    ("CPU: the query", 0x555555, |m| m.cpu_ms - m.io_cpu_ms - m.prefetch_cpu_ms),
    ("CPU: I/O calls and stream", 0xaaaaaa, |m| m.io_cpu_ms + m.prefetch_cpu_ms),
    ("leaf reads", 0x77aadd, |m| m.index_wait_ms),
    ("synchronous reads", 0xeedd88, |m| m.wait_synchronous_ms),
    ("distance too short", 0xee8866, |m| m.wait_distance_ms),
    ("a server's look-ahead", 0xcc6677, Metrics::wait_look_ahead_ms),
    ("paused or yielded", 0xffaabb, |m| m.wait_stopped_ms),
    ("I/O slots or pins", 0xbbcc33, |m| m.wait_slots_ms + m.wait_pins_ms),
    ("workers busy", 0x44bb99, |m| m.wait_workers_ms),
    ("device busy", 0x99ddff, |m| m.wait_device_ms),
    ("last reads, closing", 0xaaaa00, |m| m.wait_ending_ms),
    ("hidden waits", 0x882255, |m| m.hidden_wait_ms),
];

pub fn draw(mut figure: Figure, policies: &[&str], cells: &[Cell]) -> Figure {
    let longest = cells.iter().map(Cell::time).fold(0.0, f64::max);
    let is_visible = |(_, _, part): &&Cause| cells.iter().any(|cell| cell.mean(part) > longest / 1000.0);
    figure.legend(CAUSES.iter().filter(is_visible).map(|(name, hex, _)| (*name, rgb(*hex))));
    let (scale, unit) = time_unit(longest);
    let y = Scale::bands(policies.iter().rev().map(|policy| (*policy).to_owned()));
    // The longest bar leaves room for its label.
    let x = Scale::linear(0.0, longest * scale * (1.0 + 110.0 / figure.width), 10, number);
    let mut panel = Panel::new((x, &format!("elapsed time ({unit})")), (y, ""), 34.0 * cells.len() as f64);
    for (row, cell) in cells.iter().rev().enumerate() {
        let (row, mut end) = (row as f64, 0.0);
        for (_, hex, part) in CAUSES.iter().filter(is_visible) {
            let start = end;
            end = start + scale * cell.mean(part);
            panel.bar([start, end], [row - 0.34, row + 0.34], rgb(*hex));
        }
        panel.label((end, row), time(cell.time()), Side::Right, INK);
    }
    figure.row(vec![panel]);
    figure
}
