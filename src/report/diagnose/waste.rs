//! Work that the plan's own figures prove to be needless. Nothing here is simulated.

use crate::base::format::{count, plural, time};
use crate::postgres::plan::{Node, Phase, ScanNode, Statement};
use crate::study::diagnose::account::SHORT_LOOP;
use crate::study::diagnose::account::groups::Group;
use crate::study::diagnose::account::reads::{Reads, walks_dead_rows};

/// A node is left alone if it takes less than this share of the statement's time.
const NOTABLE: f64 = 0.1;
/// Any statement may dirty or read this many pages by the way.
const FEW_PAGES: f64 = 10.0;
const MOST_SENTENCES: usize = 3;

/// One sentence for each, those on the slowest nodes first.
pub fn sentences(statement: &Statement, groups: &[Group], reads: &[Reads]) -> Vec<String> {
    let mut found = Vec::new();
    if statement.mismatch.is_some() {
        return Vec::new();
    }
    let (planning, notable_ms) = (statement.phases[Phase::Planning], NOTABLE * statement.elapsed_ms().unwrap_or(0.0));
    if planning.elapsed_ms > notable_ms && planning.dirtied > (0.25 * planning.reads).max(FEW_PAGES) {
        let pages = plural(planning.dirtied as u64, "page");
        let sentence = format!(
            "The planner dirtied {pages}, so it probably walked dead rows at the end of an index; VACUUM would remove them."
        );
        found.push((planning.elapsed_ms, sentence));
    }
    for group in groups {
        let sum = |figure: &dyn Fn(&Node) -> f64| group.nodes(statement).map(figure).sum::<f64>();
        let elapsed_ms = sum(&|node| node.own.elapsed_ms);
        if elapsed_ms < notable_ms {
            continue;
        }
        let first = &statement.nodes[group.0[0]];
        let (title, blocks) = (first.title(), sum(&|node| node.own.reads));
        let heap: f64 = group.0.iter().map(|index| reads[*index].heap).sum();
        let (visited, filtered) = (sum(&Node::visited_rows), sum(&|node| node.filtered_rows));
        let (fetches, lossy) = (sum(&|node| node.heap_fetches.unwrap_or(0.0)), sum(&|node| node.lossy_blocks));
        let loops = sum(&|node| if node.is_rescanned() { node.loops } else { 0.0 });
        let mut say = |sentence: String| found.push((elapsed_ms, sentence));
        // A page is saved only if none of its rows is wanted.
        if heap > 0.0 && filtered >= 0.9 * visited && visited - filtered < 0.5 * heap {
            // EXPLAIN gives a rounded mean for each loop.
            let about = if sum(&|node| node.loops) > group.0.len() as f64 { "about " } else { "" };
            say(format!(
                "The filter of the {title} discards {about}{} of {} rows, so an index that covers the filter would avoid {} of its {}.",
                count(filtered.round()),
                count(visited.round()),
                if visited - filtered < 0.1 * blocks { "nearly all" } else { "many" },
                plural(blocks as u64, "read"),
            ));
        }
        if heap > 0.0 && fetches >= 0.1 * visited {
            say(format!(
                "The {title} made {} heap fetches for {} rows, which VACUUM would avoid by marking the pages all-visible.",
                count(fetches),
                count(visited.round())
            ));
        }
        if let Some(scan) = group.nodes(statement).find(|node| walks_dead_rows(node)) {
            say(format!(
                "The {} read {} for {} rows, dirtied {}, and gave its first row after {}. It probably walked dead rows, which \
                 VACUUM would remove.",
                scan.title(),
                plural(scan.own.reads as u64, "block"),
                count(scan.visited_rows().round()),
                count(scan.own.dirtied),
                time(scan.startup_ms)
            ));
        }
        let local = sum(&|node| node.own.local_reads);
        if local > FEW_PAGES.max(blocks) {
            say(format!(
                "The {title} read {} of a temporary table that outgrew temp_buffers. Raise temp_buffers before the session \
                 first uses such a table, and it would stay in memory.",
                plural(local as u64, "block")
            ));
        }
        if lossy > 0.0 {
            say(format!(
                "The bitmap of the {title} outgrew work_mem and has {}, whose rows were all checked again; more work_mem would keep it exact.",
                plural(lossy as u64, "lossy block")
            ));
        }
        if group.nodes(statement).any(|node| node.has_spilled || node.own.temp_blocks > 0.0) {
            say(format!(
                "The {title} outgrew work_mem and went to disk; with more work_mem it would need no temporary files."
            ));
        }
        let is_lookup = first.scan.is_some_and(|scan| scan != ScanNode::Sequential) && visited < SHORT_LOOP * loops;
        if is_lookup && blocks > 0.1 * loops {
            say(format!(
                "The {title} makes {} loops, each too short for look-ahead; one scan with `= ANY` or a bitmap, a parallel \
                 plan or a warm cache would overlap or avoid its reads.",
                count(loops)
            ));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().take(MOST_SENTENCES).map(|(_, sentence)| sentence).collect()
}
