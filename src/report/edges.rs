//! The edges along a key: in sentences, as a table if other keys are swept too, and as JSON.

use serde_json::{Value as Json, json};

use super::page::{Page, TextTable};
use crate::base::format::times;
use crate::base::units::Unit;
use crate::scenario::write::value_text;
use crate::store::FORMAT;
use crate::store::seal::MARK;
use crate::study::edges::search::Past;
use crate::study::edges::{Edge, EdgeMap, EdgeSearch, Kind, Line, WhenShorter};

fn word(kind: Kind) -> &'static str {
    match kind {
        Kind::Collapse => "collapse",
        Kind::BreakEven => "break-even",
    }
}

struct Wording<'a> {
    search: &'a EdgeSearch,
    baseline: &'a str,
}

pub fn page(search: &EdgeSearch, map: &EdgeMap) -> Page {
    let (mut page, wording) = (Page::default(), Wording { search, baseline: &map.baseline });
    let [low, high] = search.along.ends.map(|end| wording.value(end));
    page.paragraph(format!(
        "Edges along {} from {low} to {high}, under {} seeds. They took {} runs.",
        search.along.key, search.seeds, map.runs
    ));
    if search.sweep.axes.len() == 1 {
        page.items(map.lines.iter().map(|line| (line.policy.clone(), wording.sentences(line))));
    } else {
        page.table(wording.table(&map.lines));
        page.paragraph(format!(
            "The figures are the values at which a tenth, half and nine tenths of the seeds are past the edge. Past a \
             break-even, the policy is slower than {}. \
             The last column has the edge in a scan a quarter as long, if that is elsewhere.",
            map.baseline
        ));
    }
    page.paragraph(
        "Look-ahead has collapsed if it averages under 4 blocks over the whole scan, and that is what the scan waits for.",
    );
    page
}

impl Wording<'_> {
    fn value(&self, number: f64) -> String {
        value_text(&self.search.along.written(number))
    }

    /// Where a tenth, half and nine tenths of the seeds are past it.
    fn shares(&self, edge: &Edge) -> [String; 3] {
        let (near, far) = if edge.past == Past::Above { (edge.low, edge.high) } else { (edge.high, edge.low) };
        [near, edge.at, far].map(|number| self.value(number))
    }

    fn sentences(&self, line: &Line) -> String {
        let mut sentences = Vec::new();
        for (kind, boundaries) in &line.boundaries {
            for (number, edge) in boundaries.edges.iter().enumerate() {
                let is_at_collapse = |other: &Edge| other.past == edge.past && self.shares(other) == self.shares(edge);
                sentences.push(match kind {
                    Kind::BreakEven if line.boundaries[Kind::Collapse].edges.iter().any(is_at_collapse) => {
                        format!("Where it collapses, it loses to {}.", self.baseline)
                    }
                    _ => self.of_edge(kind, edge, number > 0 && edge.past == Past::Below),
                });
            }
            if boundaries.edges.is_empty() {
                sentences.push(self.without_edge(kind, boundaries.throughout));
            }
            let has_answer = !boundaries.edges.is_empty() || boundaries.throughout.is_some();
            if kind == Kind::Collapse && has_answer && line.has_too_few_reads {
                sentences.push("That leaves out the values at which its stream makes too few reads to tell.".into());
            }
        }
        let [least, most] = [f64::min, f64::max].map(|pick| line.median_speedups().map(|(_, own)| own).reduce(pick));
        if let Some((least, most)) = least.zip(most).filter(|(least, most)| times(*least) != times(*most)) {
            let (values, [least, most]) = (line.speedups.len(), [least, most].map(times));
            sentences.push(format!("At {values} values across the range, its speed-up runs from {least} to {most}."));
        }
        sentences.join(" ")
    }

    /// `ends_a_stretch` if the edge before it began one.
    fn of_edge(&self, kind: Kind, edge: &Edge, ends_a_stretch: bool) -> String {
        let what = match kind {
            Kind::Collapse => "Look-ahead collapses".into(),
            Kind::BreakEven => format!("It loses to {}", self.baseline),
        };
        let [tenth, half, nine_tenths] = self.shares(edge);
        let direction = if edge.past == Past::Above { "up" } else { "down" };
        let seeds = match tenth == nine_tenths {
            true => String::new(),
            false => {
                format!(" for half of the seeds (for a tenth from {tenth}, and for nine tenths from {nine_tenths})")
            }
        };
        let length = match edge.when_shorter {
            WhenShorter::NotTried => String::new(),
            WhenShorter::Stays(_) => " That edge is about the same in a scan a quarter as long.".into(),
            WhenShorter::Moves(at) => {
                format!(
                    " That edge moves with the scan's length: it is at {} in one a quarter as long.",
                    self.value(at)
                )
            }
            WhenShorter::Leaves => " A scan a quarter as long has no such edge in this range.".into(),
        };
        match ends_a_stretch {
            true => format!("It does so only as far as {half}{seeds}.{length}"),
            false => format!("{what} from {half} {direction}{seeds}.{length}"),
        }
    }

    fn without_edge(&self, kind: Kind, throughout: Option<bool>) -> String {
        let baseline = self.baseline;
        match (kind, throughout) {
            (Kind::Collapse, Some(true)) => "Look-ahead is collapsed all along.".into(),
            (Kind::Collapse, Some(false)) => "Look-ahead holds all along.".into(),
            (Kind::Collapse, None) if self.search.sweep.first.has_server() => {
                "No collapse can be told, since the stream makes too few reads or its distance cannot be seen.".into()
            }
            (Kind::Collapse, None) => "Its stream makes too few reads in a row to collapse.".into(),
            (Kind::BreakEven, Some(true)) => format!("It loses to {baseline} all along."),
            (Kind::BreakEven, Some(false)) => format!("It does not lose to {baseline}."),
            (Kind::BreakEven, None) => format!("It is within 1% of {baseline} all along."),
        }
    }

    fn table(&self, lines: &[Line]) -> TextTable {
        let keys: Vec<&str> = lines[0].params.keys().collect();
        let figures = ["edge", "side", "a tenth", "half", "nine tenths", "when shorter"];
        let mut table = TextTable::new([&["policy"], &keys[..], &figures].concat(), keys.len() + 3);
        let mut by_policy: Vec<&Line> = lines.iter().collect();
        by_policy.sort_by_key(|line| lines.iter().position(|first| first.policy == line.policy));
        for of_policy in by_policy.chunk_by(|a, b| a.policy == b.policy) {
            for kind in [Kind::Collapse, Kind::BreakEven] {
                for line in of_policy {
                    let params = line.params.iter().map(|(_, value)| value_text(value));
                    let labels =
                        Vec::from_iter([line.policy.clone()].into_iter().chain(params).chain([word(kind).into()]));
                    table.rows.extend(self.cells(line, kind).iter().map(|cells| [&labels[..], cells].concat()));
                }
            }
        }
        table
    }

    fn cells(&self, line: &Line, kind: Kind) -> Vec<[String; 5]> {
        let boundaries = &line.boundaries[kind];
        let of_edge = |edge: &Edge| {
            let [tenth, half, nine_tenths] = self.shares(edge);
            let when_shorter = match edge.when_shorter {
                WhenShorter::NotTried | WhenShorter::Stays(_) => String::new(),
                WhenShorter::Moves(at) => self.value(at),
                WhenShorter::Leaves => "none".into(),
            };
            [side(edge).into(), tenth, half, nine_tenths, when_shorter]
        };
        let everywhere = if boundaries.throughout == Some(true) { "all along" } else { "nowhere" };
        match &boundaries.edges[..] {
            [] => vec![[everywhere, "", "", "", ""].map(String::from)],
            edges => edges.iter().map(of_edge).collect(),
        }
    }
}

fn side(edge: &Edge) -> &'static str {
    if edge.past == Past::Above { "above" } else { "below" }
}

pub fn json(search: &EdgeSearch, map: &EdgeMap) -> Json {
    let along = &search.along;
    let number = |number: f64| if along.is_whole { along.written(number) } else { number.into() };
    let (mut edges, mut throughout) = (Vec::new(), Vec::new());
    for line in &map.lines {
        for (kind, boundaries) in &line.boundaries {
            let place = json!({ "policy": line.policy, "key": along.key, "params": line.params, "kind": word(kind) });
            if boundaries.throughout == Some(true) {
                throughout.push(place.clone());
            }
            for edge in &boundaries.edges {
                let (moves, when_shorter) = match edge.when_shorter {
                    WhenShorter::NotTried => (None, None),
                    WhenShorter::Stays(at) => (Some(false), Some(number(at))),
                    WhenShorter::Moves(at) => (Some(true), Some(number(at))),
                    WhenShorter::Leaves => (Some(true), None),
                };
                let mut entry = place.clone();
                entry["at"] = number(edge.at);
                entry["low"] = number(edge.low);
                entry["high"] = number(edge.high);
                entry["side"] = side(edge).into();
                entry["moves_with_length"] = json!(moves);
                entry["at_quarter_length"] = json!(when_shorter);
                edges.push(entry);
            }
        }
    }
    let unit = match along.unit {
        Unit::Plain => None,
        Unit::Duration => Some("ns"),
        Unit::Size => Some("B"),
        Unit::Rate => Some("B/s"),
    };
    json!({
        "generator": MARK,
        "format": FORMAT,
        "baseline": map.baseline,
        "seeds": search.seeds,
        "runs": map.runs,
        "unit": unit,
        "edges": edges,
        "past_all_along": throughout,
    })
}
