//! What a region depends on: each key is turned away from the peak, with the others left as they are.

use serde_json::Value as Json;

use super::NOTICEABLE;
use super::knob::Knob;
use super::knobs::knobs_for;
use super::line::{Curve, Extent, Line};
use super::trial::{Bench, Sign, Trial};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::scenario::parse::is_within;

/// A case is in the region while it has this share of the peak's size, and a noticeable one.
const KEPT: f64 = 1.0 / 3.0;

pub struct Need {
    pub key: String,
    pub extent: Extent,
}

/// The keys that matter, from the one that bounds the region most narrowly, and the ratio along the first that can be
/// drawn.
pub fn find(peak: &Trial, peak_ratio: f64, bench: &Bench) -> Result<(Vec<Need>, Option<Curve>)> {
    let sign = Sign::of(peak_ratio);
    let size = sign.size_of(peak_ratio);
    let bar = (KEPT * size).max(libm::log(NOTICEABLE).min(2.0 * KEPT * size));
    let keys = peak.case.flat_keys();
    // A region does not need what its peak leaves out. Values that have neither an order nor a plain one are only varied
    // by leaving them out.
    let is_varied = |knob: &&Knob| {
        let key = knob.key_in(&peak.case);
        (key == "machine" || keys.iter().any(|(own, _)| *own == key)) && (knob.is_ordered || knob.plain.is_some())
    };
    let lines: Vec<Line> = knobs_for(&peak.case)
        .iter()
        .filter(is_varied)
        .filter_map(|knob| Line::through(peak, knob, bench, sign, bar))
        .collect();
    let mut stretches: Vec<_> = lines.iter().zip(try_each(lines.len(), |n| lines[n].stretch())?).collect();
    stretches.sort_by(|a, b| a.0.share(&a.1).total_cmp(&b.0.share(&b.1)));
    let mut curve = None;
    // The table's shape only rescales the other keys, which are mostly in rows, so it is drawn last.
    let drawable = stretches.iter_mut().filter(|(line, _)| line.can_be_drawn());
    let rank = |(line, stretch): &&mut (&Line, _)| (line.share(stretch) == 1.0, line.key.contains("workload.rows"));
    if let Some((line, stretch)) = drawable.min_by_key(rank) {
        let (drawn, surer_stretch) = line.curve()?;
        (curve, *stretch) = (Some(drawn), surer_stretch);
    }
    let need = |(line, stretch): (&Line, _)| Some(Need { key: line.key.clone(), extent: line.need(stretch)? });
    let mut needs: Vec<Need> = stretches.into_iter().filter_map(need).collect();
    needs.extend(of_other_keys(peak, &lines, bench, &|trial| bench.beats(trial, sign, bar))?);
    Ok((needs, curve))
}

/// A key that no line turns is needed unless the effect stays without it.
fn of_other_keys(
    peak: &Trial,
    lines: &[Line],
    bench: &Bench,
    keeps_effect: &(dyn Fn(&mut Trial) -> Result<bool> + Sync),
) -> Result<Vec<Need>> {
    let is_turned = |key: &str| lines.iter().any(|line| is_within(key, &line.key));
    let is_copy = |key: &str| peak.case.has_equal_clients() && is_within(key, "client") && key != "client.count";
    let mut keys: Vec<(String, Json)> = peak.case.flat_keys();
    keys.retain(|(key, _)| key != "seed" && !is_turned(key) && !is_copy(key));
    let is_needed = |n: usize| {
        let without = bench.experiment.case_without(&peak.case, &keys[n].0).ok();
        match without.and_then(|case| bench.prepare(&case)) {
            Some(trial) if Trial::identity(&trial.case) == Trial::identity(&peak.case) => Ok(false),
            Some(mut trial) => Ok(!keeps_effect(&mut trial)?),
            None => Ok(true),
        }
    };
    let needed = try_each(keys.len(), is_needed)?;
    let needs = keys.into_iter().zip(needed).filter(|(_, is_needed)| *is_needed);
    Ok(needs.map(|((key, value), _)| Need { key, extent: Extent::Value(value) }).collect())
}
