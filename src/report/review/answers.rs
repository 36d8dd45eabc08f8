//! The eight questions that reviewers ask. Each answer says what the change did, and judges both policies against
//! `off` or `clairvoyant`, so that a weakness shows even where the baseline shares it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::format::{percent, plural, times};
use crate::engine::config::IoMethod;
use crate::scenario::parse::suite::QUESTIONS;
use crate::study::causes::{Cause, HARDLY_AHEAD};
use crate::study::experiment::Side;
use crate::study::regions::NOTICEABLE;
use crate::study::review::{Case, Change, Ratios, Review};
use crate::study::statistics::geometric_mean;
use crate::workload::Direction;
use crate::workload::cache::CacheState;
use crate::workload::hit_pattern::{HitPattern, PatternTable};
use crate::workload::layout::Layout;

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
    /// The same as `change`, unless the suite has no case for the question.
    #[serde(skip)]
    pub(super) outcome: Option<Change>,
    /// The one sentence of `summary` that states the weakness.
    #[serde(skip)]
    pub(super) weakness: Option<String>,
}

/// What one policy's cases show, on their own.
struct Judgement {
    summary: String,
    weakness: Option<String>,
}

impl Judgement {
    fn passed(summary: String) -> Self {
        Self { summary, weakness: None }
    }

    /// The summary has the weakness between the other two.
    fn failed(before: &str, weakness: String, after: &str) -> Self {
        Self { summary: format!("{before}{weakness}{after}"), weakness: Some(weakness) }
    }

    fn joined(lead: &str, parts: Vec<Self>) -> Self {
        let summaries: Vec<&str> = parts.iter().map(|part| part.summary.as_str()).collect();
        Self {
            summary: format!("{lead}{}", summaries.join(" ")),
            weakness: parts.into_iter().find_map(|part| part.weakness),
        }
    }
}

type Judge = fn(&[&Case]) -> Judgement;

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

/// The questions whose weaknesses are found by watching the look-ahead.
const ABOUT_LOOK_AHEAD: [usize; 3] = [3, 4, 6];

fn not_judged(_: &[&Case]) -> Judgement {
    Judgement::passed(
        "Only the times are compared, since too little of a whole server's look-ahead can be seen.".into(),
    )
}

pub fn answers(review: &Review) -> Vec<Answer> {
    (1..).zip(ALL).map(|(number, (question, judge))| answer(review, number, question, judge)).collect()
}

fn answer(review: &Review, number: usize, question: &'static str, judge: Judge) -> Answer {
    let cases: Vec<&Case> = review.cases.iter().filter(|case| case.question == number).collect();
    let is_about_clients = number == QUESTIONS;
    let counts_clients = |case: &Case| is_about_clients && !case.is_throughput;
    let confirmed = |case: &&Case| if counts_clients(case) { case.confirmed_for_clients() } else { case.confirmed() };
    let ratio = |case: &&Case| if counts_clients(case) { case.client_ratio(Side::Baseline) } else { case.ratio() };
    let ratios = Ratios(cases.iter().map(confirmed).collect());
    let change =
        if review.experiment.is_untested() || review.is_unshown() { Change::Untested } else { ratios.change() };
    let not_asked = String::from("Not asked: the suite has no case for it.");
    let unasked = Answer {
        question,
        passed: true,
        baseline_passed: true,
        summary: not_asked.clone(),
        change: change.word(),
        effect: not_asked,
        outcome: None,
        weakness: None,
    };
    if cases.is_empty() {
        return unasked;
    }
    let is_unseen = review.experiment.has_server() && ABOUT_LOOK_AHEAD.contains(&number);
    let judge = if is_unseen { not_judged } else { judge };
    let of_baseline: Vec<Case> = cases.iter().map(|case| case.for_baseline()).collect();
    let Judgement { summary, weakness } = judge(&cases);
    let whose =
        if is_about_clients { "This is the other backends' time, or that of all where they are equal. " } else { "" };
    Answer {
        passed: weakness.is_none(),
        baseline_passed: judge(&of_baseline.iter().collect::<Vec<_>>()).weakness.is_none(),
        summary,
        effect: format!(
            "{whose}{} The mean is {}.",
            wins_and_losses(&ratios),
            times(geometric_mean(cases.iter().map(ratio)))
        ),
        outcome: Some(change),
        weakness,
        ..unasked
    }
}

pub fn wins_and_losses(ratios: &Ratios) -> String {
    let ([wins, losses], cases) = (ratios.sides(), plural(ratios.0.len() as u64, "case"));
    if wins.is_empty() && losses.is_empty() {
        return format!("None of {cases} moves by over 5%.");
    }
    let most = |side: &[f64]| side.iter().copied().fold(1.0, f64::max);
    let faster =
        (!wins.is_empty()).then(|| format!("faster in {} (down to {} the time)", wins.len(), times(1.0 / most(&wins))));
    let slower = (!losses.is_empty()).then(|| format!("slower in {} (up to {})", losses.len(), times(most(&losses))));
    format!("Of {cases} it is {}.", faster.into_iter().chain(slower).collect::<Vec<_>>().join(" and "))
}

fn neighbours(cases: &[&Case]) -> Judgement {
    let (equal, others): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| case.is_throughput);
    let beside = (!others.is_empty()).then(|| crowding(&others));
    let together = (!equal.is_empty()).then(|| against_off(&equal, "cases of many equal clients"));
    let mut parts: Vec<Judgement> = beside.into_iter().chain(together).collect();
    parts.sort_by_key(|part| part.weakness.is_none());
    Judgement::joined("", parts)
}

fn crowding(cases: &[&Case]) -> Judgement {
    let crowded = cases.iter().filter(|case| case.client_ratio(Side::NoPrefetch) > CROWDED).count();
    let case = worst(cases, |case| case.client_ratio(Side::NoPrefetch));
    let factor = times(case.client_ratio(Side::NoPrefetch));
    let most = format!("up to {factor} as long as beside no prefetching, in {}", case.label);
    match crowded {
        0 => Judgement::passed(format!("They take {most}.")),
        _ => Judgement::failed(
            "",
            format!("It crowds them out in {crowded} of {} cases: they take {most}.", cases.len()),
            "",
        ),
    }
}

fn worst<'a>(cases: &[&'a Case], badness: impl Fn(&Case) -> f64) -> &'a Case {
    cases.iter().rev().copied().max_by(|a, b| badness(a).total_cmp(&badness(b))).unwrap_or(cases[0])
}

/// The worst case for each of the three worst causes of being behind `clairvoyant` by more than `limit`.
fn shortfalls(cases: &[&Case], limit: f64) -> String {
    let mut by_cause: BTreeMap<&str, Vec<&Case>> = BTreeMap::new();
    for case in cases.iter().filter(|case| case.ratio_to(Side::Reference) > limit) {
        by_cause
            .entry(Cause::of_gap(case.own(), &case.metrics[Side::Reference]).name(case.own()))
            .or_default()
            .push(case);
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
fn against_off(cases: &[&Case], what: &str) -> Judgement {
    let (losses, case) =
        (cases.iter().filter(|case| case.loss_to_off() > LOSS).count(), worst(cases, Case::loss_to_off));
    if losses == 0 {
        return Judgement::passed(format!("None of {} {what} is over 10% slower than no prefetching.", cases.len()));
    }
    let ratio = times(case.ratio_to(Side::NoPrefetch));
    let count = cases.len();
    let weakness =
        format!("{losses} of {count} {what} are over 10% slower than no prefetching, up to {ratio} in {}.", case.label);
    Judgement::failed("", weakness, "")
}

/// Compares with `off` twice: the cases that have a property, and those that do not.
fn both_against_off(cases: &[&Case], kinds: [&str; 2], is_first: impl Fn(&Case) -> bool) -> Judgement {
    let (first, second): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| is_first(case));
    let halves = [first, second].into_iter().zip(kinds).filter(|(cases, _)| !cases.is_empty());
    let parts: Vec<Judgement> = halves.map(|(cases, what)| against_off(&cases, what)).collect();
    Judgement::joined(if parts.iter().all(|part| part.weakness.is_none()) { "No. " } else { "Yes. " }, parts)
}

fn cached_and_short(cases: &[&Case]) -> Judgement {
    both_against_off(cases, ["cached cases", "short cold queries and loops"], |case| {
        case.metrics[Side::NoPrefetch].heap_wait_ms == 0.0
    })
}

fn read_ahead(cases: &[&Case]) -> Judgement {
    both_against_off(cases, ["forward scans", "backward scans"], |case| {
        case.scenario.main.workload.shape.direction == Direction::Forward
    })
}

fn depth(cases: &[&Case]) -> Judgement {
    let shallow = cases.iter().filter(|case| case.ratio_to(Side::Reference) > SHALLOW).count();
    let mean = times(geometric_mean(cases.iter().map(|case| case.ratio_to(Side::Reference))));
    let count = cases.len();
    if shallow == 0 {
        return Judgement::passed(format!(
            "Yes. All {count} cases are within {SHALLOW}x of clairvoyant's time, and {mean} on average."
        ));
    }
    let weakness = format!("{shallow} of {count} cases take over {SHALLOW}x clairvoyant's time.");
    Judgement::failed("No. ", weakness, &shortfalls(cases, SHALLOW))
}

fn stability(cases: &[&Case]) -> Judgement {
    let is_collapsed = |case: &&Case| case.ratio_to(Side::Reference) > COLLAPSED && has_collapsed(case);
    let collapsed: Vec<&Case> = cases.iter().copied().filter(is_collapsed).collect();
    let case = worst(if collapsed.is_empty() { cases } else { &collapsed }, |case| case.ratio_to(Side::Reference));
    let at_worst =
        format!("At worst it takes {} clairvoyant's time, in {}.", times(case.ratio_to(Side::Reference)), case.label);
    if collapsed.is_empty() {
        return Judgement::passed(format!("No. Look-ahead never collapses where that would matter. {at_worst}"));
    }
    let from_period = |cold_start: bool| {
        let period = |case: &&Case| match case.scenario.main.layout()? {
            Layout::MissPattern(pattern) if (pattern.cold_prefix > 0) == cold_start => Some(pattern.period),
            _ => None,
        };
        collapsed.iter().filter_map(period).min()
    };
    let warm = from_period(false)
        .map_or(String::new(), |period| format!(" Without a cold start it does so at one miss in {period}."));
    let cold = from_period(true)
        .map_or(String::new(), |period| format!(" After a cold start the threshold is at one miss in {period}."));
    let weakness = format!("Look-ahead collapses in {} of {} cases.", collapsed.len(), cases.len());
    Judgement::failed("Yes. ", weakness, &format!("{warm}{cold} {at_worst}"))
}

/// This goes by the look-ahead achieved, whatever distance the policy claims.
fn has_collapsed(case: &Case) -> bool {
    let m = case.own();
    let is_far_below_its_peak = 4.0 * m.achieved_distance < f64::from(m.peak_pinned) && 2 * m.stalls > m.heap_reads;
    m.achieved_distance < HARDLY_AHEAD || is_far_below_its_peak
}

fn waste(cases: &[&Case]) -> Judgement {
    let excess = |case: &Case| case.wasted_pages() as f64 - WASTE.0 - WASTE.1 * case.useful_pages() as f64;
    let (case, over) = (worst(cases, excess), cases.iter().filter(|case| excess(case) > 0.0).count());
    let bound = format!("{} pages plus {} of the useful ones", WASTE.0, percent(WASTE.1));
    // Among cases that differ only in the table's size, does the largest table waste more than the next?
    let mut by_rows: BTreeMap<String, BTreeMap<u64, u64>> = BTreeMap::new();
    for case in cases {
        let others = case.params.iter().filter(|(key, _)| *key != "workload.rows").map(|(_, value)| value.to_string());
        let sizes = by_rows.entry(others.chain([case.group.clone()]).collect()).or_default();
        sizes.insert(case.scenario.main.workload.heap.rows, case.wasted_pages());
    }
    let grows = by_rows.values().any(|sizes| {
        sizes.values().rev().nth(1).zip(sizes.values().last()).is_some_and(|(next, largest)| *largest > 2 * next + 40)
    });
    let growth = if grows { "It grows with the table." } else { "It does not grow with the table." };
    let (leaves, blocks) = (case.own().wasted_leaves, case.own().wasted_heap_blocks);
    let example = format!(
        "At worst it wastes {leaves} leaves and {blocks} heap blocks for {} useful pages, in {}.",
        case.useful_pages(),
        case.label
    );
    let bounded = format!("Bounded: always within {bound}. {example} ");
    match (over, grows) {
        (0, false) => Judgement::passed(bounded + growth),
        (0, true) => Judgement::failed(&bounded, growth.into(), ""),
        _ => {
            let weakness = format!("In {over} of {} cases the waste is over {bound}.", cases.len());
            Judgement::failed("No. ", weakness, &format!(" {example} {growth}"))
        }
    }
}

fn phases(cases: &[&Case]) -> Judgement {
    let peak = |figure: fn(&Case) -> u32| cases.iter().map(|case| figure(case)).max().unwrap_or(0);
    let pins = cases.iter().map(|case| case.own().mean_pinned).sum::<f64>() / cases.len() as f64;
    let mut summary = format!(
        "It holds up to {} pins ({pins:.0} on average) and {} batches.",
        peak(|case| case.own().peak_pinned),
        peak(|case| case.own().peak_batches)
    );
    let lag = |case: &&Case| {
        let CacheState::Pattern(HitPattern::Table(PatternTable::Bursts(pattern))) = &case.scenario.main.cache.heap
        else {
            return None;
        };
        let cycle = (pattern.hits + pattern.misses) as f64;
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
    if slow.is_empty() {
        return Judgement::passed(format!("It is always within 2x clairvoyant's time. {summary}"));
    }
    Judgement::failed("", "It can take over 2x clairvoyant's time.".into(), &format!("{slow} {summary}"))
}

fn robustness(cases: &[&Case]) -> Judgement {
    let mut variants: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for case in cases {
        let (scale, method) = (&case.scenario.scale, case.scenario.postgres.io_method.unwrap_or(IoMethod::Worker));
        let scaled = |what: &str, factor: f64| (factor != 1.0).then(|| format!("{what} x{factor}"));
        let variant = scaled("CPU", scale.cpu).or(scaled("latency", scale.latency)).unwrap_or(method.word().into());
        variants.entry(variant).or_default().push(case.ratio());
    }
    let means: Vec<(String, f64)> =
        variants.into_iter().map(|(name, ratios)| (name, geometric_mean(ratios.into_iter()))).collect();
    let flips =
        means.iter().any(|(_, mean)| *mean > NOTICEABLE) && means.iter().any(|(_, mean)| *mean < 1.0 / NOTICEABLE);
    let listed: Vec<String> = means.iter().map(|(name, mean)| format!("{name} {}", times(*mean))).collect();
    let evidence = format!(" Mean time over the baseline's: {}.", listed.join(", "));
    match flips {
        true => {
            Judgement::failed("No. ", "It beats the baseline in some conditions and loses in others.".into(), &evidence)
        }
        false => Judgement::passed(format!("Yes. No condition reverses the comparison.{evidence}")),
    }
}
