//! Work that the plan's own figures prove to be needless. Nothing here is simulated.

use crate::base::format::{count, plural};
use crate::postgres::plan::{Node, ScanNode, Statement};
use crate::study::diagnose::account::SHORT_LOOP;
use crate::study::diagnose::account::groups::Group;
use crate::study::diagnose::account::reads::Reads;

/// A node is left alone if it takes less than this share of the statement's time.
const NOTABLE: f64 = 0.1;
const MOST_SENTENCES: usize = 3;

/// One sentence for each, those on the slowest nodes first.
pub fn sentences(statement: &Statement, groups: &[Group], reads: &[Reads]) -> Vec<String> {
    let mut found = Vec::new();
    for group in groups {
        let sum = |figure: &dyn Fn(&Node) -> f64| group.nodes(statement).map(figure).sum::<f64>();
        let elapsed_ms = sum(&|node| node.own.elapsed_ms);
        if elapsed_ms < NOTABLE * statement.elapsed_ms.unwrap_or(0.0) {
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
