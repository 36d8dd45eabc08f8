//! The regions that a search has found, as sentences, as JSON and as saved cases.

mod phrases;

pub(super) use phrases::is_share;

use serde_json::{Value as Json, json};

use super::page::{Page, shell_line};
use super::{attribution, plot};
use crate::base::format::{capitalized, time, times};
use crate::study::experiment::{Experiment, Scripts, Side};
use crate::study::regions::{Conditions, Extent, MOST_REGIONS, Need, Region, Regions, Sign};

/// The worst case is saved under this name too.
pub const WORST_FILE: &str = "worst.toml";

/// A region with the name of its file.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub region: &'a Region,
    number: usize,
}

fn name(sign: Sign, number: usize, separator: char) -> String {
    format!("{}{separator}{number}", if sign == Sign::Loss { "loss" } else { "win" })
}

fn file_name(sign: Sign, number: usize) -> String {
    name(sign, number, '-') + ".toml"
}

impl Named<'_> {
    pub fn name(&self) -> String {
        name(self.region.sign(), self.number, ' ')
    }

    pub fn file(&self) -> String {
        file_name(self.region.sign(), self.number)
    }
}

/// The largest first.
pub fn named(regions: &Regions, sign: Sign) -> impl DoubleEndedIterator<Item = Named<'_>> + Clone {
    regions.of_sign(sign).iter().enumerate().map(|(index, region)| Named { region, number: index + 1 })
}

/// From the largest loss to the largest win.
pub fn all_named(regions: &Regions) -> impl Iterator<Item = Named<'_>> {
    named(regions, Sign::Loss).chain(named(regions, Sign::Win).rev())
}

/// The names of all files that regions can be saved in.
pub fn possible_files() -> impl Iterator<Item = String> {
    let of_sign = |sign| (1..=MOST_REGIONS).map(move |number| file_name(sign, number));
    of_sign(Sign::Loss).chain(of_sign(Sign::Win))
}

/// The name and the text of each case that is saved.
pub fn saved_cases(experiment: &Experiment, regions: &Regions, scripts: Scripts) -> Vec<(String, String)> {
    let all = all_named(regions).map(|named| (named.file(), named.region));
    let worst = regions.worst().filter(|_| regions.cases_tried > 0).map(|worst| (WORST_FILE.to_owned(), worst));
    all.chain(worst).map(|(file, region)| (file, scenario(experiment, region, scripts))).collect()
}

pub fn scenario(experiment: &Experiment, region: &Region, scripts: Scripts) -> String {
    let header =
        format!("# The first policy takes {} the time of the baseline{}.\n", times(region.ratio), seeds(region));
    header + experiment.scenario_text(&label(region), region.case(), scripts).as_str()
}

/// A short name. Its scenario has the rest.
pub fn label(region: &Region) -> String {
    let case = region.case();
    match &region.from_suite {
        Some(origin) => origin.label.clone(),
        None => format!("{}, on {}", phrases::query(case), case.machine.written),
    }
}

/// How many of a region's needs a sentence names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    All,
    /// A range that reaches the highest value only asks for a query that is long enough, and is left out unless it is the main one.
    Chief,
}

/// The query and what the effect needs.
pub fn circumstances(region: &Region, wanted: Needs) -> String {
    let is_length = |need: &Need| {
        let is_main = region.curve.as_ref().is_some_and(|curve| curve.key == need.key);
        !is_main && phrases::is_length(&need.key) && matches!(need.extent, Extent::Range { reaches_highest: true, .. })
    };
    let needs = region.needs.iter().filter(|need| wanted == Needs::All || !is_length(need));
    let mut needs: Vec<String> =
        needs.filter_map(|need| phrases::need(&need.key, &need.extent, region.case())).collect();
    needs.dedup();
    let query = phrases::query(region.case());
    if needs.is_empty() { query } else { format!("{query} with {}", phrases::listed(needs)) }
}

/// Its size and where it lies, in one sentence.
pub fn headline(region: &Region, needs: Needs) -> String {
    let how_far = if region.sign() == Sign::Loss { "up to" } else { "down to" };
    let conditions = match region.conditions() {
        Conditions::Default => "at default settings",
        Conditions::Tuned => "at tuned settings",
        Conditions::Contrived => "in contrived conditions",
    };
    format!("{how_far} {} {conditions}, for {}.", times(region.ratio), circumstances(region, needs))
}

fn reversal(region: &Region) -> Option<String> {
    let curve = region.curve.as_ref()?;
    let where_ = phrases::need(&curve.key, curve.reversal.as_ref()?, region.case())?;
    Some(format!(" With {where_} it {}.", if region.sign() == Sign::Loss { "wins" } else { "loses" }))
}

fn seeds(region: &Region) -> String {
    let [least, .., most] = region.other_seeds[..] else { return String::new() };
    let range = match [least, most].map(times) {
        [low, high] if low == high => high,
        [low, high] => format!("{low} to {high}"),
    };
    format!(", and {} other seeds give {range}", region.other_seeds.len())
}

/// The two times at its peak, and the cause. `file` is where the peak is saved.
pub fn peak_sentences(experiment: &Experiment, region: &Region, file: Option<String>) -> String {
    let [policy, baseline] = Side::COMPARED.map(|side| experiment.name(side));
    let [own, other] = region.measured.each_ref().map(|measured| time(measured.metrics.elapsed_ms));
    let file = file.map_or(String::new(), |file| format!("{file}, "));
    let machine = &region.case().machine.written;
    let origin = region
        .from_suite
        .as_ref()
        .map_or(String::new(), |origin| format!(" The peak is the suite's {}.", origin.label));
    let allowed = match region.score == region.ratio {
        true => String::new(),
        false => format!(". Without the allowed reads that is {}", times(region.score)),
    };
    let cause = attribution::sentences(&region.cause);
    format!(
        "At the peak ({file}on {machine}), {policy} takes {own} and {baseline} {other}{allowed}{}.{origin} {cause}",
        seeds(region)
    )
}

pub fn sentences(experiment: &Experiment, region: &Region, needs: Needs, file: Option<String>) -> String {
    let reversal = reversal(region).unwrap_or_default();
    format!("{}{reversal} {}", headline(region, needs), peak_sentences(experiment, region, file))
}

/// Every region of one sign, with its pictures and its command.
pub fn show(page: &mut Page, experiment: &Experiment, regions: &Regions, sign: Sign, are_saved: bool) {
    for named in named(regions, sign) {
        let region = named.region;
        page.items([(
            capitalized(&named.name()),
            sentences(experiment, region, Needs::All, are_saved.then(|| named.file())),
        )]);
        if let Some(curve) = plot::region_curve(region, experiment.name(Side::Baseline)) {
            page.picture(curve);
        }
        page.picture(plot::bare_look_ahead(&region.timelines));
        page.command(experiment.command(region.case()));
    }
}

fn extent_json(extent: &Extent) -> Json {
    let number = |value: f64| if value.fract() == 0.0 { json!(value as i64) } else { json!(value) };
    match extent {
        Extent::Value(value) => value.clone(),
        Extent::Range { ends, .. } => ends.map(number).into(),
    }
}

pub fn json(experiment: &Experiment, named: Named) -> Json {
    let region = named.region;
    let needs = region.needs.iter().map(|need| (need.key.clone(), extent_json(&need.extent)));
    json!({
        "ratio": region.ratio,
        "conditions": region.conditions().word(),
        "needs": serde_json::Map::from_iter(needs),
        "cause": attribution::sentences(&region.cause),
        "scenario": named.file(),
        "case": label(region),
        "summary": capitalized(&headline(region, Needs::All)) + reversal(region).unwrap_or_default().as_str(),
        "counts_in_verdict": region.counts_in_verdict(),
        "other_seeds": region.other_seeds,
        "curve": region.curve.as_ref().map(|curve| json!({ "key": curve.key, "points": curve.points })),
        "experiments": region.cause.trials(),
        "command": shell_line(&experiment.command(region.case())),
    })
}

pub fn all_json(experiment: &Experiment, regions: &Regions) -> Json {
    all_named(regions).map(|named| json(experiment, named)).collect()
}
