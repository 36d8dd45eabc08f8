//! The `[[client]]` entries: other backends beside the top-level one.

use serde_json::{Map, Value as Json};

use super::check;
use super::keys::ClientKeys;
use super::node::{Data, Node, Origin};
use super::point::{ClientTable, PointInputs, TableSpec, locate};
use super::policies::PolicyEntry;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::settings::Setting;
use crate::engine::config::{Client, Consumer, ScanSettings, Setup};
use crate::policy::builtin::CLAIRVOYANT;
use crate::workload::{CacheSettings, IndexSpec, Shape};

const SECTIONS: [&str; 5] = ["policy", "workload", "cache", "scan", "consumer"];

fn entries(root: &Node) -> &[Node] {
    match root.get("client") {
        Some(Node { data: Data::List(items), .. }) => items,
        single => single.map_or(&[], std::slice::from_ref),
    }
}

/// `client.KEY` is for every client, and makes one if there is none. `client.N.KEY` is for the Nth, counted from 1.
pub fn assign(root: &mut Node, path: &str, origin: &Origin, value: Node) -> Result<()> {
    let mut clients = entries(root).to_vec();
    let numbered = path.split_once('.').and_then(|(number, key)| Some((number.parse::<usize>().ok()?, key)));
    if clients.is_empty() || numbered.is_some_and(|(number, _)| number == clients.len() + 1) {
        clients.push(Node { data: Data::Table(Vec::new()), origin: origin.clone() });
    }
    match numbered {
        Some((number, key)) if (1..=clients.len()).contains(&number) => clients[number - 1].set(key, origin, value),
        Some(_) => return Err(origin.error(format!("clients are numbered from 1 to {}", clients.len()))),
        None => clients.iter_mut().for_each(|client| client.set(path, origin, value.clone())),
    }
    root.set("client", origin, Node { data: Data::List(clients), origin: origin.clone() });
    Ok(())
}

impl PointInputs<'_> {
    /// Adds the clients to `setup`, and returns their tables.
    pub(super) fn clients(
        &self,
        main: &TableSpec,
        setup: &mut Setup,
        resolved: Option<&mut Map<String, Json>>,
    ) -> Result<Vec<ClientTable>> {
        let (mut tables, mut shown) = (Vec::new(), Vec::new());
        let (mut backends, mut pages) = (1 + u64::from(setup.scan.parallel_workers), 0);
        for node in entries(self.root) {
            let (client, table, json) = self.client(node, main)?;
            backends += u64::from(client.count) * (1 + u64::from(client.scan.parallel_workers));
            if let ClientTable::Own(own) = &table {
                pages += u64::from(client.count) * own.index.heap_pages();
            }
            if backends > limits::BACKENDS || pages > limits::PAGES {
                let limit =
                    format!("{} backends, and the clients' own tables to {} pages", limits::BACKENDS, limits::PAGES);
                return Err(node.closest("count").error(format!("a run is limited to {limit}")));
            }
            setup.clients.push(client);
            tables.push(table);
            shown.push(json);
        }
        if let Some(resolved) = resolved.filter(|_| !shown.is_empty()) {
            resolved.insert("client".into(), shown.into());
        }
        Ok(tables)
    }

    /// Also gives the entry with every key filled in.
    fn client(&self, node: &Node, main: &TableSpec) -> Result<(Client, ClientTable, Json)> {
        let keys = check::table(&[node], &[ClientKeys::SETTINGS], &SECTIONS)?;
        let mut json = keys.to_json();
        let mut section = |name: &str, settings: &[Setting]| {
            let values = check::table(&Vec::from_iter(node.get(name)), &[settings], &[])?;
            json[name] = values.to_json();
            Ok(values)
        };
        let scan = ScanSettings::from_values(&section("scan", ScanSettings::SETTINGS)?);
        let consumer = Consumer::from_values(&section("consumer", Consumer::SETTINGS)?);
        let workload = node.get("workload");
        let has_own_table = workload.is_some_and(|workload| workload.get("layout").or(workload.get("path")).is_some());
        let table = if has_own_table {
            let cache = section("cache", CacheSettings::SETTINGS)?;
            let (index, values) = self.workload(node)?;
            json["workload"] = values.to_json();
            let table = TableSpec::new(index, &values, &cache);
            locate(node, table.cache.check(&table.index))?;
            ClientTable::Own(Box::new(table))
        } else {
            let table_keys = workload.into_iter().flat_map(Node::entries).filter(|entry| entry.key != "direction");
            if let Some(entry) = table_keys.chain(node.get("cache").into_iter().flat_map(Node::entries)).next() {
                let cause = "is for a table of the client's own, which needs a `layout` or `path` in its `workload`";
                return Err(entry.key_origin.error(format!("`{}` {cause}", entry.key)));
            }
            ClientTable::Shared(section("workload", IndexSpec::DIRECTION)?.get(Shape::direction))
        };
        locate(node, scan.check(if let ClientTable::Own(own) = &table { &own.index } else { &main.index }, &consumer))?;
        let mut policy = None;
        if let Some(named) = node.get("policy") {
            let (entry, mut resolved) = (PolicyEntry::new(named)?, Vec::new());
            if entry.uses(CLAIRVOYANT) {
                return Err(named.error("`clairvoyant` can only be the policy under test"));
            }
            policy = Some(entry.resolve(self.library, Some(&mut resolved))?);
            json["policy"] = resolved.remove(0);
        }
        Ok((Client { count: ClientKeys::from_values(&keys).count, policy, has_own_table, scan, consumer }, table, json))
    }
}
