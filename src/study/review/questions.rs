//! The eight questions that reviewers ask. Each answer says what the change did, and judges both policies against
//! `off` or `clairvoyant`, so that a weakness shows even where the baseline shares it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::Case;
use super::change::{Change, NOTICEABLE, Ratios};
use crate::base::words::{percent, times};
use crate::engine::config::{IoMethod, Postgres, Scale};
use crate::scenario::draft::dotted;
use crate::scenario::suite::QUESTIONS;
use crate::study::causes::{self, HARDLY_AHEAD};
use crate::study::experiment::Side;
use crate::study::statistics::geometric_mean;
use crate::workload::hit_pattern::{Bursts, Periodic};
use crate::workload::layout::Heap;
use crate::workload::{Direction, Shape};

/// A time over `off`'s from which a case counts as a loss.
const LOSS: f64 = 1.1;
/// A time over `clairvoyant`'s that shows too little depth, and one that shows a collapse.
const SHALLOW: f64 = 1.5;
const COLLAPSED: f64 = 1.25;
/// Waste is bounded if it is at most this many pages plus this share of the useful ones.
const WASTE: (f64, f64) = (40.0, 0.25);
/// Other backends are crowded out if they take this many times as long as beside `off`.
const CROWDED: f64 = 2.0;

/// The answer to one of a review's questions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The question.
    pub question: &'static str,
    /// False if the policy shows a weakness here.
    pub passed: bool,
    /// False if the baseline shows a weakness here.
    pub baseline_passed: bool,
    /// The evidence for `passed`, in a few sentences.
    pub summary: String,
    /// What the policy does to this question's cases: "better", "worse", "trade-off", "same" or "untested".
    pub change: &'static str,
    /// The evidence for `change`.
    pub effect: String,
}

type Judge = fn(&[&Case]) -> (bool, String);

const ALL: [(&str, Judge); QUESTIONS] = [
    ("Do cached or very short queries get slower?", cached_and_short),
    ("Is there enough depth on mixed hits, and on slow storage?", depth),
    ("Is there a stability threshold, and where?", stability),
    ("Is wasted work bounded when the scan stops early, or does it grow with the table?", waste),
    ("Does it lose to the kernel's read-ahead, forward or backward?", read_ahead),
    ("How many pins and batches does it hold, and how fast does it follow a change of phase?", phases),
    (
        "Does the answer hold for each I/O method, and if CPU and latency figures are off by a factor of two?",
        robustness,
    ),
    ("What does it do to other backends?", neighbours),
];

pub fn answer(cases: &[Case], is_untested: bool) -> Vec<Answer> {
    let one = |(number, (question, judge)): (usize, (&'static str, Judge))| {
        let own: Vec<&Case> = cases.iter().filter(|case| case.question == number).collect();
        let is_about_clients = number == QUESTIONS;
        let ratios = Ratios(
            own.iter()
                .map(|case| {
                    if is_about_clients && !case.is_throughput {
                        case.confirmed_for_clients()
                    } else {
                        case.confirmed()
                    }
                })
                .collect(),
        );
        let change = if is_untested { Change::Untested } else { ratios.change() }.word();
        if own.is_empty() {
            let summary = String::from("Not asked: the suite has no case for it.");
            return Answer { question, passed: true, baseline_passed: true, effect: summary.clone(), summary, change };
        }
        let swapped: Vec<Case> = own.iter().map(|case| case.for_baseline()).collect();
        let ((passed, summary), (baseline_passed, _)) = (judge(&own), judge(&swapped.iter().collect::<Vec<_>>()));
        let whose = if is_about_clients {
            "This is the other backends' time, or that of all where they are equal. "
        } else {
            ""
        };
        let of_case = |case: &&Case| {
            if is_about_clients && !case.is_throughput { case.client_ratio(Side::Baseline) } else { case.ratio() }
        };
        let effect =
            format!("{whose}{} The mean is {}.", ratios.sentence(), times(geometric_mean(own.iter().map(of_case))));
        Answer { question, passed, baseline_passed, summary, change, effect }
    };
    (1..).zip(ALL).map(one).collect()
}

fn neighbours(cases: &[&Case]) -> (bool, String) {
    let (equal, others): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| case.is_throughput);
    let beside = (!others.is_empty()).then(|| crowding(&others));
    let together = (!equal.is_empty()).then(|| against_off(&equal, "cases of many equal clients"));
    let mut findings: Vec<(bool, String)> = beside.into_iter().chain(together).collect();
    findings.sort_by_key(|(passed, _)| *passed);
    (findings[0].0, findings.into_iter().map(|(_, sentence)| sentence).collect::<Vec<_>>().join(" "))
}

fn crowding(cases: &[&Case]) -> (bool, String) {
    let crowded = cases.iter().filter(|case| case.client_ratio(Side::NoPrefetch) > CROWDED).count();
    let case = worst(cases, |case| case.client_ratio(Side::NoPrefetch));
    let most = format!(
        "up to {} as long as beside no prefetching, in {}",
        times(case.client_ratio(Side::NoPrefetch)),
        case.label
    );
    match crowded {
        0 => (true, format!("They take {most}.")),
        _ => (false, format!("It crowds them out in {crowded} of {} cases: they take {most}.", cases.len())),
    }
}

fn worst<'a>(cases: &[&'a Case], badness: impl Fn(&Case) -> f64) -> &'a Case {
    cases.iter().rev().copied().max_by(|a, b| badness(a).total_cmp(&badness(b))).unwrap_or(cases[0])
}

/// The worst case for each of the three worst causes of being behind `clairvoyant` by more than `limit`.
fn shortfalls(cases: &[&Case], limit: f64) -> String {
    let mut by_cause: BTreeMap<&str, Vec<&Case>> = BTreeMap::new();
    for case in cases.iter().filter(|case| case.ratio_to(Side::Reference) > limit) {
        by_cause.entry(causes::gap(case.own(), &case.metrics[Side::Reference])).or_default().push(case);
    }
    let mut worsts: Vec<_> =
        by_cause.iter().map(|(cause, cases)| (cause, worst(cases, |case| case.ratio_to(Side::Reference)))).collect();
    worsts.sort_by(|a, b| b.1.ratio_to(Side::Reference).total_cmp(&a.1.ratio_to(Side::Reference)));
    let sentence = |(cause, case): &(&&str, &Case)| {
        format!(" Through {cause}, it takes {} as long in {}.", times(case.ratio_to(Side::Reference)), case.label)
    };
    worsts.iter().take(3).map(sentence).collect()
}

/// Says whether any of `cases` loses to `off`.
fn against_off(cases: &[&Case], what: &str) -> (bool, String) {
    let (losses, case) =
        (cases.iter().filter(|case| case.loss_to_off() > LOSS).count(), worst(cases, Case::loss_to_off));
    if losses == 0 {
        return (true, format!("None of {} {what} is over 10% slower than no prefetching.", cases.len()));
    }
    let ratio = times(case.ratio_to(Side::NoPrefetch));
    let count = cases.len();
    (
        false,
        format!("{losses} of {count} {what} are over 10% slower than no prefetching, up to {ratio} in {}.", case.label),
    )
}

/// Compares with `off` twice: the cases that have a property, and those that do not.
fn both_against_off(cases: &[&Case], kinds: [&str; 2], is_first: impl Fn(&Case) -> bool) -> (bool, String) {
    let (first, second): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| is_first(case));
    let halves = [first, second].into_iter().zip(kinds).filter(|(cases, _)| !cases.is_empty());
    let (passes, sentences): (Vec<bool>, Vec<String>) = halves.map(|(cases, what)| against_off(&cases, what)).unzip();
    let passed = !passes.contains(&false);
    (passed, format!("{} {}", if passed { "No." } else { "Yes." }, sentences.join(" ")))
}

fn cached_and_short(cases: &[&Case]) -> (bool, String) {
    both_against_off(cases, ["cached cases", "short cold queries and loops"], |case| {
        case.metrics[Side::NoPrefetch].heap_wait_ms == 0.0
    })
}

fn read_ahead(cases: &[&Case]) -> (bool, String) {
    both_against_off(cases, ["forward scans", "backward scans"], |case| {
        case.tree.get(Shape::direction) != Some(Direction::Backward)
    })
}

fn depth(cases: &[&Case]) -> (bool, String) {
    let shallow = cases.iter().filter(|case| case.ratio_to(Side::Reference) > SHALLOW).count();
    let mean = times(geometric_mean(cases.iter().map(|case| case.ratio_to(Side::Reference))));
    let summary = match shallow {
        0 => format!(
            "Yes. All {} cases are within {SHALLOW}x of clairvoyant's time, and {mean} on average.",
            cases.len()
        ),
        _ => format!(
            "No. {shallow} of {} cases take over {SHALLOW}x clairvoyant's time.{}",
            cases.len(),
            shortfalls(cases, SHALLOW)
        ),
    };
    (shallow == 0, summary)
}

fn stability(cases: &[&Case]) -> (bool, String) {
    let is_collapsed = |case: &&Case| case.ratio_to(Side::Reference) > COLLAPSED && has_collapsed(case);
    let collapsed: Vec<&Case> = cases.iter().copied().filter(is_collapsed).collect();
    let case = worst(if collapsed.is_empty() { cases } else { &collapsed }, |case| case.ratio_to(Side::Reference));
    let at_worst =
        format!("At worst it takes {} clairvoyant's time, in {}.", times(case.ratio_to(Side::Reference)), case.label);
    if collapsed.is_empty() {
        return (true, format!("No. Look-ahead never collapses where that would matter. {at_worst}"));
    }
    let from_period = |cold_start: bool| {
        let started =
            collapsed.iter().filter(|case| (case.tree.get(Periodic::cold_prefix).unwrap_or(0) > 0) == cold_start);
        started.filter_map(|case| case.tree.get(Periodic::period)).min()
    };
    let warm = from_period(false)
        .map_or(String::new(), |period| format!(" Without a cold start it does so at one miss in {period}."));
    let cold = from_period(true)
        .map_or(String::new(), |period| format!(" After a cold start the threshold is at one miss in {period}."));
    (
        false,
        format!("Yes. Look-ahead collapses in {} of {} cases.{warm}{cold} {at_worst}", collapsed.len(), cases.len()),
    )
}

/// This goes by the look-ahead achieved, whatever distance the policy claims.
fn has_collapsed(case: &Case) -> bool {
    let m = case.own();
    let is_far_below_its_peak = 4.0 * m.achieved_distance < f64::from(m.peak_pinned) && 2 * m.stalls > m.heap_reads;
    m.achieved_distance < HARDLY_AHEAD || is_far_below_its_peak
}

fn waste(cases: &[&Case]) -> (bool, String) {
    let excess = |case: &Case| case.wasted_pages() as f64 - WASTE.0 - WASTE.1 * case.useful_pages() as f64;
    let (case, over) = (worst(cases, excess), cases.iter().filter(|case| excess(case) > 0.0).count());
    let bound = format!("{} pages plus {} of the useful ones", WASTE.0, percent(WASTE.1));
    // Among cases that differ only in the table's size, does the largest table waste more than the next?
    let mut by_rows: BTreeMap<String, BTreeMap<u64, u64>> = BTreeMap::new();
    for case in cases {
        let others =
            case.params.iter().filter(|(key, _)| **key != dotted(Heap::rows)).map(|(_, value)| value.to_string());
        let sizes = by_rows.entry(others.chain([case.group.clone()]).collect()).or_default();
        sizes.insert(case.tree.get(Heap::rows).unwrap_or(0), case.wasted_pages());
    }
    let grows = by_rows.values().any(|sizes| {
        sizes.values().rev().nth(1).zip(sizes.values().last()).is_some_and(|(next, largest)| *largest > 2 * next + 40)
    });
    let growth = if grows { "It grows with the table." } else { "It does not grow with the table." };
    let verdict = match over {
        0 => format!("Bounded: always within {bound}."),
        _ => format!("No. In {over} of {} cases the waste is over {bound}.", cases.len()),
    };
    let (leaves, blocks) = (case.own().wasted_leaves, case.own().wasted_heap_blocks);
    let example = format!(
        "At worst it wastes {leaves} leaves and {blocks} heap blocks for {} useful pages, in {}.",
        case.useful_pages(),
        case.label
    );
    (over == 0 && !grows, format!("{verdict} {example} {growth}"))
}

fn phases(cases: &[&Case]) -> (bool, String) {
    let peak = |figure: fn(&Case) -> u32| cases.iter().map(|case| figure(case)).max().unwrap_or(0);
    let pins = cases.iter().map(|case| case.own().mean_pinned).sum::<f64>() / cases.len() as f64;
    let mut summary = format!(
        "It holds up to {} pins ({pins:.0} on average) and {} batches.",
        peak(|case| case.own().peak_pinned),
        peak(|case| case.own().peak_batches)
    );
    let lag = |case: &&Case| {
        let cycle = (case.tree.get(Bursts::hits)? + case.tree.get(Bursts::misses)?) as f64;
        let off = &case.metrics[Side::NoPrefetch];
        let bursts = (off.heap_hits + off.heap_blocks_read) as f64 / cycle;
        Some((case.own().elapsed_ms - case.metrics[Side::Reference].elapsed_ms) / bursts / case.one_read_ms)
    };
    let mut lags: Vec<f64> = cases.iter().filter_map(lag).collect();
    lags.sort_by(f64::total_cmp);
    if let Some(median) = lags.get(lags.len() / 2) {
        summary += &format!(
            " Each burst of misses typically costs it the time of {:.1} reads more than clairvoyant.",
            median.max(0.0)
        );
    }
    let slow = shortfalls(cases, 2.0);
    let passed = slow.is_empty();
    let judgement = if passed { "It is always within" } else { "It can take over" };
    (passed, format!("{judgement} 2x clairvoyant's time.{slow} {summary}"))
}

fn robustness(cases: &[&Case]) -> (bool, String) {
    let mut variants: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for case in cases {
        let scaled = |what: &str, key| case.tree.get(key).filter(|by| *by != 1.0).map(|by| format!("{what} x{by}"));
        let method = case.tree.get(Postgres::io_method).unwrap_or(IoMethod::Worker).word();
        let variant = scaled("CPU", Scale::cpu).or(scaled("latency", Scale::latency)).unwrap_or(method.into());
        variants.entry(variant).or_default().push(case.ratio());
    }
    let means: Vec<(String, f64)> =
        variants.into_iter().map(|(name, ratios)| (name, geometric_mean(ratios.into_iter()))).collect();
    let flips =
        means.iter().any(|(_, mean)| *mean > NOTICEABLE) && means.iter().any(|(_, mean)| *mean < 1.0 / NOTICEABLE);
    let listed: Vec<String> = means.iter().map(|(name, mean)| format!("{name} {}", times(*mean))).collect();
    let verdict = if flips {
        "No. It beats the baseline in some conditions and loses in others."
    } else {
        "Yes. No condition reverses the comparison."
    };
    (!flips, format!("{verdict} Mean time over the baseline's: {}.", listed.join(", ")))
}
