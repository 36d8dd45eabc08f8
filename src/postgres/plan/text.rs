//! From the lines of EXPLAIN's text format to the tree of its JSON format.

use serde_json::{Value as Json, json};

use super::faults::Damaged;
use super::nesting::{CONTEXT, CONTEXTS};
use super::text_lines::{is_json, is_node, is_prose, is_run_together, logged_duration, logged_process, rejoined};
use super::text_node::{self, BROKEN, Fields, number, pairs};
use super::{FRAGMENT, LINE, LOGGED, MAX_DEPTH};
use crate::base::error::{Error, Result};
use crate::base::input::pasted::Pasted;
use crate::base::limits;

/// About this much of a statement's SQL is kept, which is enough to tell it from others.
const QUERY_BYTES: usize = 1 << 20;
const RUN_TOGETHER: &str =
    "the plan has lost its line breaks, and with them its structure; give it a line for each row, as psql prints it";

/// Each plan with the line on which it begins, or the first fault in it.
pub fn plans(pasted: &Pasted) -> impl Iterator<Item = Result<(u64, Json)>> {
    let (mut reader, mut lines) = (Reader::default(), rejoined(pasted));
    std::iter::from_fn(move || {
        while reader.finished.is_none() {
            let Some((number, line)) = lines.next() else {
                reader.end_plan();
                break;
            };
            if let Err(cause) = reader.take(number, &line) {
                reader.fault.get_or_insert(Error::at_line(&pasted.name, number, cause));
            }
        }
        reader.finished.take()
    })
}

/// Whose figures the next lines give.
#[derive(Default, PartialEq)]
enum Subject {
    /// No plan has begun, or its last node has ended.
    #[default]
    Nobody,
    Node,
    /// Its lines repeat a share of its node's figures.
    Worker,
    /// A section under the nodes, by its key.
    Section(&'static str),
}

#[derive(Default)]
struct Reader {
    /// A line ends at most one plan.
    finished: Option<Result<(u64, Json)>>,
    /// Of the present plan.
    line: u64,
    fault: Option<Error>,
    has_buffers: bool,
    /// Its last line or some prose has passed, so any further totals are those of another run.
    is_past_end: bool,
    nodes: usize,
    plan: Fields,
    /// From the root to the latest node, each with the column of its arrow.
    path: Vec<(usize, Fields)>,
    subject: Subject,
    /// The name of the subplan that the next node begins.
    subplan: Option<String>,
    /// What auto_explain has said of the next plan.
    duration: Option<f64>,
    process: Option<u64>,
    query: Option<String>,
}

impl Reader {
    fn take(&mut self, number: u64, line: &str) -> Result<(), String> {
        let text = line.trim();
        let column = 1 + line.len() - line.trim_start().len();
        let is_among_nodes = matches!(self.subject, Subject::Node | Subject::Worker);
        self.has_buffers |= text.starts_with("Buffers:");
        if is_json(line) {
            self.begin_plan(number);
            self.plan.extend(serde_json::from_str::<Fields>(line).map_err(|_| "the JSON is damaged")?);
        } else if is_node(text) && is_run_together(text) {
            self.begin_plan(number);
            return Err(RUN_TOGETHER.into());
        } else if let Some(duration) = logged_duration(text) {
            self.end_plan();
            (self.duration, self.process, self.query) = (Some(duration), logged_process(text), None);
        } else if let Some(query) = text.strip_prefix("Query Text: ") {
            self.end_plan();
            self.query = Some(query[..query.floor_char_boundary(QUERY_BYTES)].into());
        } else if is_node(text) || is_among_nodes && text.strip_prefix("->").is_some_and(text_node::is_title) {
            let arrow = text_node::before_figures(line).rfind("->");
            let node = text_node::header(&line[arrow.map_or(0, |at| at + 2)..]);
            // What cannot be a root is the rest of a broken line.
            if arrow.is_none() && node.is_ok() || !is_among_nodes {
                self.begin_plan(number);
            }
            (self.subject, self.is_past_end) = (Subject::Node, false);
            self.add_node(number, arrow.map_or(0, |at| 1 + at - line[..at].trim_end().len()), node?)?;
        } else if self.subject == Subject::Node && text.contains("loops=") && !text.starts_with("Worker ") {
            return Err(BROKEN.into());
        } else if let Some(query) = &mut self.query {
            if query.len() < QUERY_BYTES {
                query.extend([" ", &text[..text.floor_char_boundary(QUERY_BYTES)]]);
            }
        } else if CONTEXTS.iter().any(|context| text.contains(context)) {
            self.subject = Subject::Nobody;
            self.plan
                .entry(CONTEXT)
                .or_insert(json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|all| all.push(text.into()));
        } else if is_among_nodes && ["InitPlan", "SubPlan", "CTE "].iter().any(|word| text.starts_with(word)) {
            // The subplan's arrow stands further in than those of its siblings, and its name level with them.
            self.close_from(column);
            self.subplan = Some(text.into());
        } else if is_prose(text.split(':').next().unwrap_or(text)) && !text.starts_with("Trigger ") {
            self.is_past_end = true;
        } else if let Some((label, rest)) = text.split_once(':')
            && !self.path.is_empty()
        {
            self.add_detail(column, label, rest.trim())?;
        }
        Ok(())
    }

    fn begin_plan(&mut self, number: u64) {
        self.end_plan();
        self.line = number;
        if let Some(duration) = self.duration.take() {
            self.plan.extend([("Execution Time".into(), duration.into()), (LOGGED.into(), self.process.into())]);
        }
        self.plan.extend(self.query.take().map(|query| ("Query Text".into(), query.into())));
    }

    fn add_node(&mut self, number: u64, column: usize, mut node: Fields) -> Result<(), String> {
        // A pasted fragment can begin at an arrow, and go on with that node's siblings.
        if self.path.is_empty() && column > 0 {
            self.path.push((0, text_node::header(&format!("{FRAGMENT} (actual rows=0 loops=1)"))?));
        }
        self.close_from(column);
        self.nodes += 1;
        if self.path.len() >= MAX_DEPTH || self.nodes > limits::PLAN_NODES {
            return Err(format!("a plan is limited to {MAX_DEPTH} levels and {} nodes", limits::PLAN_NODES));
        }
        node.insert(LINE.into(), number.into());
        node.extend(self.subplan.take().map(|name| ("Subplan Name".into(), name.into())));
        self.path.push((column, node));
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
        plan.extend(self.path.pop().map(|(_, root)| ("Plan".into(), root.into())));
        let whole = plan.contains_key("Plan").then(|| Ok((self.line, plan.into())));
        let has_buffers = std::mem::take(&mut self.has_buffers);
        let fault = self.fault.take().map(|fault| if has_buffers { fault.with_fact(Damaged) } else { fault });
        self.finished = fault.map(Err).or(whole).or(self.finished.take());
        (self.subject, self.subplan, self.nodes) = (Subject::Nobody, None, 0);
    }

    fn add_detail(&mut self, column: usize, label: &str, rest: &str) -> Result<(), String> {
        let first_word = |text: &str| number(text.split(' ').next().unwrap_or_default());
        let time = || number(pairs(rest).find(|(name, _)| *name == "time").map_or("0", |(_, time)| time));
        let (key, value, subject) = match label.to_lowercase().as_str() {
            _ if self.is_past_end => return self.add_figures(column, label, rest),
            "execution time" | "planning time" if self.plan.contains_key(LOGGED) => return Ok(()),
            "execution time" | "total runtime" => ("Execution Time", first_word(rest)?, Subject::Nobody),
            "planning time" => ("Planning Time", first_word(rest)?, Subject::Nobody),
            "planning" if !rest.contains(char::is_alphanumeric) => {
                ("Planning", json!({}), Subject::Section("Planning"))
            }
            "serialization" if rest.contains("output=") => {
                ("Serialization", json!({ "Time": time()? }), Subject::Section("Serialization"))
            }
            "timing" if rest.starts_with("Generation") => {
                let total = first_word(rest.split_once("Total ").ok_or("the JIT's `Timing` is cut short")?.1)?;
                let subject = if self.subject == Subject::Worker { Subject::Worker } else { Subject::Nobody };
                ("JIT", json!({ "Timing": { "Total": total } }), subject)
            }
            "settings" if rest.contains(" = '") => {
                let pairs = rest.split("', ").filter_map(|pair| pair.split_once(" = '"));
                let settings = pairs.map(|(name, value)| (name.to_owned(), Json::from(value.trim_end_matches('\''))));
                ("Settings", settings.collect(), Subject::Nobody)
            }
            label if label.starts_with("trigger ") && rest.contains("calls=") => {
                let earlier = self.plan.get("Triggers").and_then(|all| all[0]["Time"].as_f64()).unwrap_or(0.0);
                ("Triggers", json!([{ "Time": earlier + time()?.as_f64().unwrap_or(0.0) }]), Subject::Nobody)
            }
            _ => return self.add_figures(column, label, rest),
        };
        self.plan.insert(key.into(), value);
        (self.subject, self.is_past_end) = (subject, key == "Execution Time");
        Ok(())
    }

    fn add_figures(&mut self, column: usize, label: &str, rest: &str) -> Result<(), String> {
        self.is_past_end &= self.subject != Subject::Node || label != "Buffers";
        match (&self.subject, self.path.last_mut()) {
            (Subject::Node, _) if label.starts_with("Worker ") => self.subject = Subject::Worker,
            // Without any indentation, a plan of two nodes is still clear.
            (Subject::Node, Some((arrow, _)))
                if label == "Buffers" && column <= *arrow && (*arrow > 2 || self.nodes > 2) =>
            {
                return Err("the plan has lost its indentation, or its lines are out of order".into());
            }
            (Subject::Node, Some((_, node))) => text_node::add_detail(node, label, rest)?,
            (Subject::Section(key), _) => {
                if let Some(Json::Object(section)) = self.plan.get_mut(*key) {
                    text_node::add_detail(section, label, rest)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
