//! The nodes of a plan, with the like scans of a table's partitions taken together.

use indexmap::IndexMap;

use crate::postgres::plan::{Node, Statement};

/// The places of one node, or of several that do the same to different partitions.
pub struct Group(pub Vec<usize>);

impl Group {
    pub fn all(statement: &Statement) -> Vec<Self> {
        let mut groups: IndexMap<_, Vec<usize>> = IndexMap::new();
        for (index, node) in statement.nodes.iter().enumerate() {
            let append = statement.way_up(node).take(3).find(|(_, parent)| parent.is_append());
            let name = node.relation.as_ref().or(node.index.as_ref()).map_or("", String::as_str);
            let key = match append {
                Some((child, _)) => (child.parent, Some((node.name.as_str(), stem(name)))),
                None => (Some(index), None),
            };
            groups.entry(key).or_default().push(index);
        }
        groups.into_values().map(Self).collect()
    }

    pub fn nodes<'a>(&self, statement: &'a Statement) -> impl Iterator<Item = &'a Node> {
        self.0.iter().map(|index| &statement.nodes[*index])
    }

    pub fn title(&self, statement: &Statement) -> String {
        let first = statement.nodes[self.0[0]].title();
        if self.0.len() == 1 { first } else { format!("{first} and others ({} partitions)", self.0.len()) }
    }
}

/// What the partitions of one table have in common: the name up to its first digit.
fn stem(name: &str) -> &str {
    name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}
