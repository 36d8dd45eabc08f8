//! From EXPLAIN's text format to the tree of its JSON format.

use serde_json::{Map, Value as Json, json};

use super::{LINE, MAX_DEPTH};
use crate::base::error::{Error, Result, excerpt};
use crate::import::frames::Line;

const FIGURES: [&str; 3] = ["(cost=", "(actual", "(never"];
const SCANS: [&str; 5] = ["Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan", "Seq Scan"];
/// The lines whose figures are used, and so must be joined if a mail program has broken them.
const COUNTED: [&str; 7] = ["Buffers:", "I/O", "Prefetch:", "Timing:", "Heap ", "Rows Removed", "Execution"];

type Fields = Map<String, Json>;

/// Each plan, with the line on which it begins.
pub fn plans(name: &str, lines: &[Line]) -> Result<Vec<(u64, Json)>> {
    let mut reader = Reader::default();
    for (number, line) in rejoined(lines) {
        reader.take(number, &line).map_err(|cause| Error::at_line(name, number, cause))?;
    }
    reader.end_plan();
    Ok(reader.plans)
}

/// The total in auto_explain's `duration: 6153.000 ms  plan:`.
pub fn logged_duration(line: &str) -> Option<f64> {
    line.split_once("duration: ").filter(|(_, rest)| rest.contains("plan:"))?.1.split(' ').next()?.parse().ok()
}

fn has_figures(line: &str) -> bool {
    FIGURES.iter().any(|figures| line.contains(figures))
}

/// Undoes the wrapping of long lines, and the quotes of CSV.
fn rejoined(lines: &[Line]) -> Vec<Line> {
    let mut joined: Vec<Line> = Vec::new();
    for (number, line) in lines.iter().filter(|(_, line)| !line.trim().is_empty()) {
        let line = line.strip_prefix('"').map_or(line.clone(), |rest| rest.replace("\"\"", "\""));
        match joined.last_mut() {
            Some((_, last)) if last.len() < 4096 && continues(last.trim(), line.trim()) => {
                *last += &format!(" {}", line.trim())
            }
            _ => joined.push((*number, line)),
        }
    }
    joined
}

fn continues(last: &str, line: &str) -> bool {
    let is_open = FIGURES.iter().any(|figures| last.rfind(figures).is_some_and(|at| !last[at..].contains(')')));
    let begins_node =
        last.starts_with("->") || SCANS.iter().any(|scan| last.trim_start_matches("Parallel ").starts_with(scan));
    let is_figure = line.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit()) && !line.contains(':');
    let is_counted = COUNTED.iter().any(|label| last.starts_with(label));
    let ends_timing = last.starts_with("Timing:") && !last.contains("Total");
    !line.starts_with("->")
        && (is_open
            || FIGURES.iter().any(|figures| line.starts_with(figures))
            || begins_node && !has_figures(last) && !line.contains(": ")
            || is_counted && is_figure && !line.contains("=#")
            || ends_timing && !line.contains(':'))
}

/// Whose figures the next lines give.
#[derive(Default, PartialEq)]
enum Subject {
    #[default]
    Nobody,
    Node,
    Plan,
}

#[derive(Default)]
struct Reader {
    plans: Vec<(u64, Json)>,
    plan: Fields,
    /// From the root to the latest node, each with the column of its arrow.
    path: Vec<(usize, Fields)>,
    subject: Subject,
    /// The name of the subplan that the next node begins.
    subplan: Option<String>,
    duration: Option<f64>,
}

impl Reader {
    fn take(&mut self, number: u64, line: &str) -> Result<(), String> {
        let text = line.trim();
        if let Some(duration) = logged_duration(text) {
            self.end_plan();
            self.duration = Some(duration);
        } else if let Some(header) = text.strip_prefix("->").filter(|_| has_figures(text) || !self.path.is_empty()) {
            self.add_node(number, 1 + line.len() - line.trim_start().len(), header.trim())?;
        } else if has_figures(text) && !text.split('(').next().is_some_and(|name| name.contains(':')) {
            let duration = self.duration.take();
            self.end_plan();
            self.plan.extend(duration.map(|total| ("Execution Time".into(), total.into())));
            self.add_node(number, 0, text)?;
        } else if ["InitPlan", "SubPlan", "CTE "].iter().any(|word| text.starts_with(word)) {
            self.subplan = Some(text.into());
        } else if let Some((label, rest)) = text.split_once(':').filter(|_| !self.path.is_empty()) {
            // csvlog goes on after the closing quote.
            self.add_detail(label, rest.split('"').next().unwrap_or_default().trim())?;
        }
        Ok(())
    }

    fn add_node(&mut self, number: u64, column: usize, header: &str) -> Result<(), String> {
        if self.subject == Subject::Plan {
            self.end_plan();
        }
        // A pasted fragment can begin at an arrow, and go on with that node's siblings.
        if self.path.is_empty() && column > 0 {
            self.path.push((
                0,
                Fields::from_iter([("Node Type".into(), "Fragment".into()), ("Actual Loops".into(), 1.into())]),
            ));
        }
        self.close_from(column);
        if self.path.len() >= MAX_DEPTH {
            return Err(format!("a plan is limited to {MAX_DEPTH} levels"));
        }
        let mut node = node(header)?;
        node.insert(LINE.into(), number.into());
        node.extend(self.subplan.take().map(|name| ("Subplan Name".into(), name.into())));
        self.path.push((column, node));
        self.subject = Subject::Node;
        Ok(())
    }

    /// Gives the nodes from this column on to their parents.
    fn close_from(&mut self, column: usize) {
        while self.path.len() > 1
            && let Some((_, child)) = self.path.pop_if(|(own, _)| *own >= column)
            && let Some((_, parent)) = self.path.last_mut()
        {
            parent
                .entry("Plans")
                .or_insert(json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|plans| plans.push(child.clone().into()));
        }
    }

    fn end_plan(&mut self) {
        self.close_from(0);
        let mut plan = std::mem::take(&mut self.plan);
        if let Some((_, root)) = self.path.pop() {
            let line = root.get(LINE).and_then(Json::as_u64).unwrap_or(1);
            plan.insert("Plan".into(), root.into());
            self.plans.push((line, plan.into()));
        }
        self.subject = Subject::Nobody;
        self.subplan = None;
    }

    fn add_detail(&mut self, label: &str, rest: &str) -> Result<(), String> {
        let first_word = || number(rest.split(' ').next().unwrap_or_default());
        let of_plan = match label.to_lowercase().as_str() {
            "execution time" | "total runtime" => Some(("Execution Time", first_word()?)),
            "timing" => {
                let total = rest.split_once("Total ").ok_or("the JIT's `Timing` is cut short")?.1;
                Some(("JIT", json!({ "Timing": { "Total": number(total.split(' ').next().unwrap_or_default())? } })))
            }
            "settings" => {
                let pairs = rest.split("', ").filter_map(|pair| pair.split_once(" = '"));
                Some((
                    "Settings",
                    pairs.map(|(name, value)| (name.to_owned(), Json::from(value.trim_end_matches('\'')))).collect(),
                ))
            }
            "planning" | "planning time" | "jit" | "serialization" => Some(("Footer", true.into())),
            label if label.starts_with("trigger ") => Some(("Triggers", json!([label]))),
            _ => None,
        };
        // A worker's lines, and its JIT's, repeat a share of their node's figures.
        let follows_worker =
            self.subject == Subject::Nobody && label != "Execution Time" && !label.starts_with("Planning");
        match (of_plan, self.path.last_mut()) {
            (Some(("JIT", value)), _) => _ = self.plan.insert("JIT".into(), value),
            (Some((key, value)), _) => {
                self.plan.insert(key.into(), value);
                self.subject = if follows_worker { Subject::Nobody } else { Subject::Plan };
            }
            (None, _) if label.starts_with("Worker ") => self.subject = Subject::Nobody,
            (None, Some((_, node))) if self.subject == Subject::Node => node_detail(node, label, rest)?,
            _ => {}
        }
        Ok(())
    }
}

/// A decimal comma, or a figure cut short, must not pass for another number.
fn number(word: &str) -> Result<Json, String> {
    let parsed = serde_json::from_str::<serde_json::Number>(word.trim_end_matches("ms"));
    parsed.map(Json::Number).map_err(|_| format!("`{}` is not a number", excerpt(word)))
}

fn node(header: &str) -> Result<Fields, String> {
    let title = FIGURES.iter().fold(header, |title, figures| title.split(figures).next().unwrap_or(title)).trim();
    let plain = title.trim_start_matches("Parallel ");
    let kind = SCANS.into_iter().find(|scan| plain.starts_with(scan)).unwrap_or(plain);
    let mut node =
        Fields::from_iter([("Node Type".into(), kind.into()), ("Parallel Aware".into(), (plain != title).into())]);
    if plain[kind.len()..].starts_with(" Backward") {
        node.insert("Scan Direction".into(), "Backward".into());
    }
    if let Some((_, relation)) = plain.rsplit_once(" on ") {
        // An alias follows the first space outside quotes.
        let alias = relation.match_indices(' ').find(|(at, _)| relation[..*at].matches('"').count().is_multiple_of(2));
        let name = relation[..alias.map_or(relation.len(), |(at, _)| at)].replace('"', "");
        node.insert("Relation Name".into(), name.into());
    }
    if header.contains("(never") {
        node.insert("Actual Loops".into(), 0.into());
    }
    let Some((_, actual)) = header.split_once("(actual") else { return Ok(node) };
    let (actual, _) = actual.split_once(')').ok_or("this line is cut short or wrapped inside its `(actual ...)`")?;
    for (name, value) in actual.split(' ').filter_map(|word| word.split_once('=')) {
        let (startup, total) = value.split_once("..").unwrap_or((value, value));
        let figures: &[(&str, &str)] = match name {
            "time" => &[("Actual Startup Time", startup), ("Actual Total Time", total)],
            "rows" => &[("Actual Rows", value)],
            "loops" => &[("Actual Loops", value)],
            _ => &[],
        };
        for (key, figure) in figures {
            node.insert((*key).into(), number(figure)?);
        }
    }
    if node.contains_key("Actual Loops") { Ok(node) } else { Err("the node has no `loops`".into()) }
}

fn node_detail(node: &mut Fields, label: &str, rest: &str) -> Result<(), String> {
    let keys: &[(&str, &str)] = match label {
        "Buffers" => &[("hit", "Shared Hit Blocks"), ("read", "Shared Read Blocks")],
        "I/O Timings" => &[("read", "Shared I/O Read Time"), ("write", "Shared I/O Write Time")],
        "Prefetch" => &[("capacity", "Prefetch Capacity")],
        "I/O" => &[("count", "I/O Count")],
        "Heap Blocks" => &[("lossy", "Lossy Heap Blocks")],
        "Rows Removed by Filter"
        | "Rows Removed by Index Recheck"
        | "Heap Fetches"
        | "Index Searches"
        | "Workers Launched" => {
            node.insert(label.into(), number(rest)?);
            return Ok(());
        }
        _ => &[],
    };
    if label == "Buffers" {
        // The text format leaves out a count that is zero.
        node.extend(keys.iter().map(|(_, key)| ((*key).to_owned(), 0.into())));
    }
    for group in rest.split(", ").filter(|_| !keys.is_empty()) {
        if group.starts_with("local ") && label == "Buffers" {
            node.insert("Local Hit Blocks".into(), 1.into());
        }
        for (name, value) in group.split(' ').filter_map(|word| word.split_once('=')) {
            let key = keys
                .iter()
                .find(|(known, _)| *known == name)
                .filter(|_| !group.starts_with("local ") && !group.starts_with("temp "));
            if let Some((_, key)) = key {
                node.insert((*key).into(), number(value)?);
            }
        }
    }
    Ok(())
}
