//! A statement's time, cut into parts that add up to it.

use serde::Serialize;

use super::phases;
use crate::base::format::{capitalized, count, plural, time};
use crate::postgres::plan::{Node, Phase, Statement};
use crate::study::diagnose::account::groups::Group;
use crate::study::diagnose::account::reads::{Reads, is_search_by_distance, local_read_ms, walks_dead_rows};

/// Parts under this share of the time, and any after the first few, share one line.
const TRIFLE: f64 = 0.02;
const MOST_PARTS: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub node: String,
    pub ms: f64,
    pub blocks_read: f64,
    pub cause: String,
    /// A few words that stand for it among trifles.
    #[serde(skip)]
    brief: String,
    /// It is that of nested statements.
    #[serde(skip)]
    pub is_counted_elsewhere: bool,
}

impl Part {
    fn apart(name: &str, ms: f64, cause: String) -> Self {
        Self { node: name.into(), ms, blocks_read: 0.0, cause, brief: name.into(), is_counted_elsewhere: false }
    }
}

/// The largest first. `heap_cause` describes a group's heap reads, given its number and their count and time.
pub fn parts(
    statement: &Statement,
    groups: &[Group],
    reads: &[Reads],
    heap_cause: &dyn Fn(usize, f64, f64) -> String,
) -> Vec<Part> {
    if let Some(mismatch) = statement.mismatch {
        let whole =
            Part::apart("The statement", statement.elapsed_ms().unwrap_or(0.0), phases::mismatch(statement, mismatch));
        return vec![Part { blocks_read: statement.blocks_read(), ..whole }];
    }
    let of_numbered = |(number, group)| of_group(statement, group, reads, &|blocks, ms| heap_cause(number, blocks, ms));
    let mut parts: Vec<Part> = groups.iter().enumerate().flat_map(of_numbered).collect();
    for (phase, usage) in statement.phases {
        let (name, cause) = phases::phase(phase, usage);
        let (blocks_read, is_counted_elsewhere) = (usage.all_reads(), phase == Phase::Nested);
        // Every statement takes a moment to plan, to start and to end, which counts as computing.
        let is_trifle = blocks_read == 0.0 && usage.elapsed_ms < TRIFLE * statement.elapsed_ms().unwrap_or(0.0);
        parts.extend((!is_trifle).then(|| Part {
            blocks_read,
            is_counted_elsewhere,
            ..Part::apart(name, usage.elapsed_ms, cause)
        }));
    }
    parts.retain(|part| part.ms > 0.0 || part.blocks_read > 0.0);
    let named_ms: f64 = parts.iter().map(|part| part.ms).sum();
    let elapsed_ms = statement.elapsed_ms().unwrap_or(named_ms);
    if named_ms > elapsed_ms {
        // Times that are rounded for each loop, or taken in several processes, can exceed the whole.
        parts.iter_mut().for_each(|part| part.ms *= elapsed_ms / named_ms);
    } else if elapsed_ms > named_ms {
        parts.push(computing(statement, groups, reads, elapsed_ms - named_ms));
    }
    sort(&mut parts);
    let all_blocks = statement.blocks_read();
    let is_notable = |part: &&Part| match statement.elapsed_ms() {
        Some(elapsed_ms) => part.ms >= TRIFLE * (elapsed_ms - statement.phases[Phase::Nested].elapsed_ms),
        None => part.blocks_read >= TRIFLE * all_blocks,
    };
    let notable = parts.iter().take(MOST_PARTS).take_while(is_notable).count();
    if parts.len() > notable + 1 {
        let trifles = parts.split_off(notable);
        parts.push(together(&trifles));
        sort(&mut parts);
    }
    parts
}

fn sort(parts: &mut [Part]) {
    parts.sort_by(|a, b| b.ms.total_cmp(&a.ms).then(b.blocks_read.total_cmp(&a.blocks_read)));
}

fn together(trifles: &[Part]) -> Part {
    let mut names: Vec<String> = trifles.iter().take(2).map(|part| part.brief.clone()).collect();
    names.extend((trifles.len() > 2).then(|| format!("{} more", trifles.len() - 2)));
    let (ms, cause) = (trifles.iter().map(|part| part.ms).sum(), format!("{}.", capitalized(&names.join("; "))));
    Part { blocks_read: trifles.iter().map(|part| part.blocks_read).sum(), ..Part::apart("The rest", ms, cause) }
}

fn computing(statement: &Statement, groups: &[Group], reads: &[Reads], ms: f64) -> Part {
    let of_node = |index: &usize| {
        let node = &statement.nodes[*index];
        node.own.elapsed_ms - reads[*index].ms - node.own.write_ms - local_read_ms(node) - temporary_file_ms(node)
    };
    let of_groups = groups.iter().map(|group| (group, group.0.iter().map(of_node).sum::<f64>()));
    let busiest = of_groups.max_by(|a, b| a.1.total_cmp(&b.1));
    let mostly = match busiest {
        Some((group, own_ms)) if statement.times_are_exact() && own_ms > 0.5 * ms => {
            format!(", mostly in the {}", group.title(statement))
        }
        _ => String::new(),
    };
    match statement.elapsed_ms().is_some_and(|elapsed_ms| ms > 0.1 * elapsed_ms) {
        true => Part::apart("CPU", ms, format!("Computing{mostly}, and any waits that the plan does not show.")),
        false => Part::apart("CPU", ms, "Computing.".into()),
    }
}

/// Without timings, a node's files cannot be told from its computing, so they get all of its time.
fn temporary_file_ms(node: &Node) -> f64 {
    let is_untimed = node.own.temp_blocks > 0.0 && node.own.temp_ms == 0.0 && node.own.reads == 0.0;
    if is_untimed { node.own.elapsed_ms } else { node.own.temp_ms }
}

/// Such as ", 0.699 ms each".
pub fn each(statement: &Statement, node: &Node, blocks: f64, ms: f64) -> String {
    let about = if statement.has_io_timings { "" } else { "probably about " };
    if ms == 0.0 { String::new() } else { format!(", {about}{} each", time(ms * node.team / blocks)) }
}

fn of_group(
    statement: &Statement,
    group: &Group,
    reads: &[Reads],
    heap_cause: &dyn Fn(f64, f64) -> String,
) -> Vec<Part> {
    let first = &statement.nodes[group.0[0]];
    let sum = |figure: &dyn Fn(&Node, &Reads) -> f64| -> f64 {
        group.0.iter().map(|index| figure(&statement.nodes[*index], &reads[*index])).sum()
    };
    let title = group.title(statement);
    let part = |blocks_read: f64, ms: f64, cause: String| {
        let what = if blocks_read > 0.0 { plural(blocks_read as u64, "read") } else { "writes".into() };
        Part { blocks_read, brief: format!("{what} by the {title}"), ..Part::apart(&title, ms, cause) }
    };
    let read = |blocks_of: fn(&Reads) -> f64, what: &str, manner: &str, remark: &str| {
        let (blocks, ms) = (sum(&|_, reads| blocks_of(reads)), sum(&|_, reads| reads.ms_of(blocks_of(reads))));
        let each = each(statement, first, blocks, ms);
        part(blocks, ms, format!("It read {}{manner}{each}. {remark}", plural(blocks as u64, what)))
    };
    let singly = " one at a time";
    let (heap, heap_ms) = (sum(&|_, reads| reads.heap), sum(&|_, reads| reads.heap_ms));
    let index_remark = match first.scan {
        Some(_) => "That count is inferred from its rows and buffers. No look-ahead covers an index.",
        None => "No look-ahead covers an index.",
    };
    let toast_remark = "They are too many for its heap pages, so they are probably TOAST, which no look-ahead covers.";
    let (local, temp_blocks) = (sum(&|node, _| node.own.local_reads), sum(&|node, _| node.own.temp_blocks));
    let with_computing = if sum(&|node, _| node.own.temp_ms) == 0.0 { ", with the node's computing" } else { "" };
    vec![
        part(heap, heap_ms, if heap > 0.0 { heap_cause(heap, heap_ms) } else { String::new() }),
        read(|reads| reads.index, "index block", singly, index_remark),
        read(|reads| reads.toast, "block", singly, toast_remark),
        match first.is_any_scan() {
            true => read(|reads| reads.other, "block", "", &other_scan_remark(first)),
            false => read(|reads| reads.other, "block", singly, other_node_remark(first)),
        },
        part(0.0, sum(&|node, _| node.own.write_ms), "It wrote dirty buffers, which is not modelled.".into()),
        part(
            local,
            sum(&|node, _| local_read_ms(node)),
            format!(
                "It read {} of a temporary table{}. That is not modelled.",
                plural(local as u64, "block"),
                if sum(&|node, _| node.own.local_ms) == 0.0 { ", with the node's computing" } else { "" }
            ),
        ),
        part(
            0.0,
            sum(&|node, _| temporary_file_ms(node)),
            format!(
                "Its temporary files{with_computing}: {} blocks written and read, for lack of work_mem. They are not modelled.",
                count(temp_blocks)
            ),
        ),
    ]
}

fn other_scan_remark(node: &Node) -> String {
    if is_search_by_distance(node) {
        let (before, all) = (time(node.startup_ms), time(node.total.elapsed_ms * node.team / node.loops));
        return format!(
            "Its `Order By` shows that the index is no B-tree, and {before} of {all} passed before the first row. \
             Such a search is not modelled."
        );
    }
    match node.scan {
        Some(_) if walks_dead_rows(node) => "Its rows cannot account for them, so they probably hold dead rows.",
        Some(_) => "Its rows cannot account for them: they are index pages, dead rows or TOAST.",
        None => "This kind of scan is not modelled.",
    }
    .into()
}

fn other_node_remark(node: &Node) -> &'static str {
    match node.modifies_a_table() {
        true => "They are the pages that it changes, or those that a trigger reads.",
        false => "They lie outside any scan of the plan, in TOAST or in a function.",
    }
}
