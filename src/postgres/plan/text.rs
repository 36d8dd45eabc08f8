//! From EXPLAIN's text format to the tree of its JSON format.

use serde_json::{Value as Json, json};

use super::text_node::{self, FIGURES, Fields, number, pairs};
use super::{FRAGMENT, LINE, MAX_DEPTH};
use crate::base::error::{Error, Result};
use crate::base::input::frames::Line;
use crate::base::limits;

const SCANS: [&str; 5] = ["Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan", "Seq Scan"];
/// The lines whose figures are used, and so must be joined if a mail program has broken them.
const COUNTED: [&str; 7] = ["Buffers:", "I/O", "Prefetch:", "Timing:", "Heap ", "Rows Removed", "Execution"];

/// About this much of a statement's SQL is kept, which is enough to tell it from others.
const QUERY_BYTES: usize = 1 << 20;

/// Each plan, with the line on which it begins.
pub fn plans(name: &str, lines: impl Iterator<Item = Line>) -> impl Iterator<Item = Result<(u64, Json)>> {
    let (mut reader, mut lines) = (Reader::default(), rejoined(lines));
    std::iter::from_fn(move || {
        while reader.finished.is_none() {
            let Some((number, line)) = lines.next() else {
                reader.end_plan();
                break;
            };
            if let Err(cause) = reader.take(number, &line) {
                return Some(Err(Error::at_line(name, number, cause)));
            }
        }
        reader.finished.take().map(Ok)
    })
}

/// The total in auto_explain's `duration: 6153.000 ms  plan:`.
pub fn logged_duration(line: &str) -> Option<f64> {
    line.split_once("duration: ").filter(|(_, rest)| rest.contains("plan:"))?.1.split(' ').next()?.parse().ok()
}

fn has_figures(line: &str) -> bool {
    FIGURES.iter().any(|figures| line.contains(figures))
}

/// Undoes the wrapping of long lines, and the quotes of CSV.
fn rejoined(lines: impl Iterator<Item = Line>) -> impl Iterator<Item = Line> {
    let unquoted = |(number, line): Line| match line.strip_prefix('"') {
        Some(rest) => (number, rest.replace("\"\"", "\"")),
        None => (number, line),
    };
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty()).map(unquoted).peekable();
    std::iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        while line.len() < 4096
            && let Some((_, rest)) = lines.next_if(|(_, next)| continues(line.trim(), next.trim()))
        {
            line.extend([" ", rest.trim()]);
        }
        Some((number, line))
    })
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
    /// A line ends at most one plan.
    finished: Option<(u64, Json)>,
    /// In the present plan.
    nodes: usize,
    plan: Fields,
    /// From the root to the latest node, each with the column of its arrow.
    path: Vec<(usize, Fields)>,
    subject: Subject,
    /// The name of the subplan that the next node begins.
    subplan: Option<String>,
    duration: Option<f64>,
    /// The SQL of the next plan, from auto_explain.
    query: Option<String>,
}

impl Reader {
    fn take(&mut self, number: u64, line: &str) -> Result<(), String> {
        let text = line.trim();
        let column = 1 + line.len() - line.trim_start().len();
        if let Some(duration) = logged_duration(text) {
            self.end_plan();
            self.duration = Some(duration);
            self.query = None;
        } else if let Some(query) = text.strip_prefix("Query Text: ") {
            self.end_plan();
            self.query = Some(query[..query.floor_char_boundary(QUERY_BYTES)].into());
        } else if let Some(header) = text.strip_prefix("->")
            && (has_figures(text) || !self.path.is_empty())
        {
            self.add_node(number, column, header.trim())?;
        } else if has_figures(text) && !text.split('(').next().is_some_and(|name| name.contains(':')) {
            let duration = self.duration.take();
            self.end_plan();
            self.plan.extend(duration.map(|total| ("Execution Time".into(), total.into())));
            self.plan.extend(self.query.take().map(|query| ("Query Text".into(), query.into())));
            self.add_node(number, 0, text)?;
        } else if let Some(query) = &mut self.query {
            if query.len() < QUERY_BYTES {
                query.extend([" ", &text[..text.floor_char_boundary(QUERY_BYTES)]]);
            }
        } else if ["InitPlan", "SubPlan", "CTE "].iter().any(|word| text.starts_with(word)) {
            // The subplan's arrow stands further in than those of its siblings, and its name level with them.
            self.close_from(column);
            self.subplan = Some(text.into());
        } else if let Some((label, rest)) = text.split_once(':')
            && !self.path.is_empty()
        {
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
            let mut root = text_node::header(&format!("{FRAGMENT} (actual rows=0 loops=1)"))?;
            root.insert(LINE.into(), number.into());
            self.query = None;
            self.path.push((0, root));
        }
        self.close_from(column);
        self.nodes += 1;
        if self.path.len() >= MAX_DEPTH || self.nodes > limits::PLAN_NODES {
            return Err(format!("a plan is limited to {MAX_DEPTH} levels and {} nodes", limits::PLAN_NODES));
        }
        let mut node = text_node::header(header)?;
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
            if let Json::Array(plans) = parent.entry("Plans").or_insert(json!([])) {
                plans.push(child.into());
            }
        }
    }

    fn end_plan(&mut self) {
        self.close_from(0);
        let mut plan = std::mem::take(&mut self.plan);
        if let Some((_, root)) = self.path.pop() {
            let line = root.get(LINE).and_then(Json::as_u64).unwrap_or(1);
            plan.insert("Plan".into(), root.into());
            self.finished = Some((line, plan.into()));
        }
        self.subject = Subject::Nobody;
        self.subplan = None;
        self.nodes = 0;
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
            label if label.starts_with("trigger ") => {
                let time = pairs(rest).find(|(name, _)| *name == "time").map_or("0", |(_, time)| time);
                let earlier = self.plan.get("Triggers").and_then(|all| all[0]["Time"].as_f64()).unwrap_or(0.0);
                Some(("Triggers", json!([{ "Time": earlier + number(time)?.as_f64().unwrap_or(0.0) }])))
            }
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
            (None, Some((_, node))) if self.subject == Subject::Node => text_node::add_detail(node, label, rest)?,
            _ => {}
        }
        Ok(())
    }
}
