//! What a typical loop does, for a scan with too many rescans, restores or queries to draw one by one.

use super::figure::Figure;
use super::palette::{Palette, line_weight};
use super::panel::Panel;
use super::scale::{Scale, number};
use crate::base::format::{percent, time_unit};
use crate::engine::observe::TypicalSwitch;
use crate::study::timelines::NamedTimeline;

const MANY_LOOPS: u64 = 10;
/// The plot ends at the block switch that fewer than this share of the loops reach.
const RARE: f64 = 0.02;
/// Up to this many switches, each gets a dot.
const DOTTED: usize = 40;

pub fn has_many(timelines: &[&NamedTimeline]) -> bool {
    timelines.iter().any(|named| named.timeline.loops.loops >= MANY_LOOPS && !switches(named).is_empty())
}

fn switches(named: &NamedTimeline) -> Vec<TypicalSwitch> {
    named.timeline.loops.typical().take_while(|switch| switch.share >= RARE).collect()
}

/// `timelines` are of one scan, under each policy.
pub fn draw(figure: &mut Figure, timelines: &[&NamedTimeline], palette: &Palette, height: f64) {
    let all: Vec<Vec<TypicalSwitch>> = timelines.iter().map(|named| switches(named)).collect();
    let most = |figure: fn(&TypicalSwitch) -> f64| all.iter().flatten().map(figure).fold(0.0, f64::max);
    let longest = all.iter().map(Vec::len).max().unwrap_or(1);
    let whole = |value: f64| if value.fract() == 0.0 { number(value) } else { String::new() };
    let x = || (Scale::linear(0.5, longest as f64 + 0.5, 8, whole), "block switch within the loop");
    let (scale, unit) = time_unit(most(|switch| switch.waited_ms).max(1e-3));
    let y = |most: f64| Scale::linear(0.0, 1.1 * most.max(1.0), 5, number);
    let mut ahead = Panel::new(x(), (y(most(|switch| switch.ahead)), "blocks"), height);
    let mut waited = Panel::new(x(), (y(scale * most(|switch| switch.waited_ms)), unit), height);
    ahead.title = "mean look-ahead (0 is no stream)".into();
    waited.title = "mean wait".into();
    for (line, (named, switches)) in timelines.iter().zip(&all).enumerate() {
        let (colour, weight) = (palette.of(&named.policy), 0.6 + 1.4 * line_weight(line, timelines.len()));
        let add = |panel: &mut Panel, value: &dyn Fn(&TypicalSwitch) -> f64| {
            let points: Vec<_> =
                (1..).zip(switches).map(|(number, switch)| (f64::from(number), value(switch))).collect();
            if longest <= DOTTED {
                points.iter().for_each(|point| panel.dot(*point, colour, 1.5 + weight));
            }
            panel.line(points, colour, weight);
        };
        add(&mut ahead, &|switch| switch.ahead);
        add(&mut waited, &|switch| scale * switch.waited_ms);
    }
    figure.heading(&caption(timelines[0], &all[0]));
    figure.row(vec![ahead, waited]);
}

fn caption(named: &NamedTimeline, switches: &[TypicalSwitch]) -> String {
    let whose = named.scan_name().map_or(String::new(), |scan| format!(" of the {scan}"));
    let reach = match switches.last() {
        Some(last) if last.share < 0.5 => {
            let median = switches.iter().take_while(|switch| switch.share >= 0.5).count();
            format!(
                " Half of them end by switch {median}, and {} reach switch {}.",
                percent(last.share),
                switches.len()
            )
        }
        _ => String::new(),
    };
    format!("A typical loop{whose}, out of {}.{reach}", named.timeline.loops.loops)
}
