//! The nodes of a plan, with the like scans of a table's partitions taken together.

use indexmap::IndexMap;

use crate::postgres::plan::{Node, Statement};

/// Under an Append with more inputs than this, scans with like figures are taken together whatever their tables.
const MOST_APART: usize = 4;

/// The places of one node, or of several that do the same to different partitions or tables.
pub struct Group(pub Vec<usize>);

#[derive(PartialEq, Eq, Hash)]
enum Likeness<'a> {
    Itself(usize),
    Stem(&'a str),
    /// The powers of two of its loops, and of its rows, hits and time for each read.
    Figures([i64; 4]),
}

/// The place of the Append that the node is an input of, or nearly so.
pub fn append_above(statement: &Statement, node: &Node) -> Option<usize> {
    statement.way_up(node).take(3).find(|(_, parent)| parent.is_append())?.0.parent
}

impl Group {
    pub fn all(statement: &Statement) -> Vec<Self> {
        let key = |index: usize, by_figures: bool| {
            let node = &statement.nodes[index];
            let append = append_above(statement, node);
            let likeness = match append {
                Some(append) if by_figures && statement.nodes[append].children.len() > MOST_APART => figures(node),
                Some(_) => Likeness::Stem(stem(node)),
                None => Likeness::Itself(index),
            };
            (append, node.name.as_str(), likeness)
        };
        let grouped = |by_figures: &dyn Fn(usize) -> bool| {
            let mut groups: IndexMap<_, Vec<usize>> = IndexMap::new();
            (0..statement.nodes.len())
                .for_each(|index| groups.entry(key(index, by_figures(index))).or_default().push(index));
            groups
        };
        let by_stem = grouped(&|_| false);
        grouped(&|index| by_stem[&key(index, false)].len() == 1).into_values().map(Self).collect()
    }

    pub fn nodes<'a>(&self, statement: &'a Statement) -> impl Iterator<Item = &'a Node> {
        self.0.iter().map(|index| &statement.nodes[*index])
    }

    pub fn title(&self, statement: &Statement) -> String {
        let first = &statement.nodes[self.0[0]];
        let what =
            if self.nodes(statement).all(|node| stem(node) == stem(first)) { "partitions" } else { "like scans" };
        if self.0.len() == 1 {
            first.title()
        } else {
            format!("{} and others ({} {what})", first.title(), self.0.len())
        }
    }
}

/// What the partitions of one table have in common: the name up to its first digit.
fn stem(node: &Node) -> &str {
    let name = node.relation.as_ref().or(node.index.as_ref()).map_or("", String::as_str);
    name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}

fn figures(node: &Node) -> Likeness<'static> {
    let [rows, hits, ms] =
        [node.visited_rows(), node.own.hits, node.own.elapsed_ms].map(|figure| figure / node.own.reads.max(1.0));
    Likeness::Figures([node.loops, rows, 1.0 + hits, ms].map(|figure| libm::log2(figure).round() as i64))
}
