//! The `[[client]]` entries: other backends beside the top-level one.

use serde_json::{Map, Value as Json};

use super::check;
use super::entries::{ListEntry, entries};
use super::keys::ClientKeys;
use super::node::Node;
use super::point::{OtherTable, PointInputs, TableSpec, locate};
use super::policies::PolicyEntry;
use crate::base::error::Result;
use crate::base::limits;
use crate::engine::config::{Client, Consumer, ScanSettings, Setup};
use crate::policy::builtin::CLAIRVOYANT;

const SECTIONS: [&str; 5] = ["policy", "workload", "cache", "scan", "consumer"];

impl PointInputs<'_> {
    /// Adds the clients to `setup`, and returns their tables.
    pub(super) fn clients(
        &self,
        main: &TableSpec,
        setup: &mut Setup,
        resolved: Option<&mut Map<String, Json>>,
    ) -> Result<Vec<OtherTable>> {
        let (mut tables, mut shown) = (Vec::new(), Vec::new());
        let (mut backends, mut pages) = (1 + u64::from(setup.scan.parallel_workers), 0);
        for node in entries(self.root, "client") {
            let (client, table, json) = self.client(node, main)?;
            backends += u64::from(client.count) * (1 + u64::from(client.scan.parallel_workers));
            if let OtherTable::Own(own) = &table {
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
    fn client(&self, node: &Node, main: &TableSpec) -> Result<(Client, OtherTable, Json)> {
        let keys = check::table(&[node], &[ClientKeys::SETTINGS], &SECTIONS)?;
        let mut entry = ListEntry { node, resolved: keys.to_json() };
        let scan = ScanSettings::from_values(&entry.section("scan", ScanSettings::SETTINGS)?);
        let consumer = Consumer::from_values(&entry.section("consumer", Consumer::SETTINGS)?);
        let table = entry.table(self, "client")?;
        locate(node, scan.check(&table.own().unwrap_or(main).index, &consumer))?;
        let (mut json, has_own_table) = (entry.resolved, table.own().is_some());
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
