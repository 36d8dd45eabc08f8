//! What `[[client]]` and `[[join]]` have in common: they are numbered entries, each with a scan of some table.

use serde_json::Value as Json;

use super::check;
use super::node::{Data, Node, Origin};
use super::point::{OtherTable, PointInputs, TableSpec, locate};
use crate::base::error::Result;
use crate::base::settings::{Setting, Values};
use crate::workload::{CacheSettings, IndexSpec, Shape};

pub const LISTS: [&str; 2] = ["client", "join"];

pub fn entries<'a>(root: &'a Node, list: &str) -> &'a [Node] {
    match root.get(list) {
        Some(Node { data: Data::List(items), .. }) => items,
        single => single.map_or(&[], std::slice::from_ref),
    }
}

/// `LIST.KEY` is for every entry, and makes one if there is none. `LIST.N.KEY` is for the Nth, counted from 1.
pub fn assign(root: &mut Node, list: &str, path: &str, origin: &Origin, value: Node) -> Result<()> {
    let mut all = entries(root, list).to_vec();
    let numbered = path.split_once('.').and_then(|(number, key)| Some((number.parse::<usize>().ok()?, key)));
    if all.is_empty() || numbered.is_some_and(|(number, _)| number == all.len() + 1) {
        all.push(Node { data: Data::Table(Vec::new()), origin: origin.clone() });
    }
    match numbered {
        Some((number, key)) if (1..=all.len()).contains(&number) => all[number - 1].set(key, origin, value),
        Some(_) => return Err(origin.error(format!("{list}s are numbered from 1 to {}", all.len()))),
        None => all.iter_mut().for_each(|entry| entry.set(path, origin, value.clone())),
    }
    root.set(list, origin, Node { data: Data::List(all), origin: origin.clone() });
    Ok(())
}

/// One entry, and the same with every key filled in.
pub struct ListEntry<'a> {
    pub node: &'a Node,
    pub resolved: Json,
}

impl ListEntry<'_> {
    pub fn section(&mut self, name: &str, settings: &[Setting]) -> Result<Values> {
        let values = check::table(&Vec::from_iter(self.node.get(name)), &[settings], &[])?;
        self.resolved[name] = values.to_json();
        Ok(values)
    }

    /// An entry whose `workload` has no `layout` or `path` scans the top level's table.
    pub fn table(&mut self, inputs: &PointInputs, list: &str) -> Result<OtherTable> {
        let (node, workload) = (self.node, self.node.get("workload"));
        if workload.is_some_and(|workload| workload.get("layout").or(workload.get("path")).is_some()) {
            let cache = self.section("cache", CacheSettings::SETTINGS)?;
            let (index, values) = inputs.workload(node)?;
            self.resolved["workload"] = values.to_json();
            let table = TableSpec::new(index, &values, &cache);
            locate(node, table.cache.check(&table.index))?;
            return Ok(OtherTable::Own(Box::new(table)));
        }
        let table_keys = workload.into_iter().flat_map(Node::entries).filter(|entry| entry.key != "direction");
        if let Some(entry) = table_keys.chain(node.get("cache").into_iter().flat_map(Node::entries)).next() {
            let cause =
                format!("is for a table of the {list}'s own, which needs a `layout` or `path` in its `workload`");
            return Err(entry.key_origin.error(format!("`{}` {cause}", entry.key)));
        }
        Ok(OtherTable::Shared(self.section("workload", IndexSpec::DIRECTION)?.get(Shape::direction)))
    }
}
