//! Reads the scenario of stored results, as far as that needs none of its files.

use serde_json::Value as Json;

use super::arguments::{Tree, is_within};
use super::node::{Data, Entry, Node, Origin};
use super::sections::SectionParser;
use super::{axes, check, layout_names};
use crate::base::error::Result;
use crate::scenario::keys::PlotSettings;
use crate::scenario::{Axes, Loader, Params, Scenario};

pub fn axes_and_plot(stored: &Json) -> Result<(Axes, PlotSettings)> {
    let (root, mut swept) = (Node::from_json(stored, &Origin::generated(false)), Vec::new());
    if let Some(table) = root.get("sweep") {
        axes::flatten(table, "", &mut swept)?;
    }
    Ok((axes::labels(&axes::axes(&swept, &[])?), check::subsection(&root, "plot")?))
}

/// The point with these swept values, without its policies or its clients'.
pub fn scenario(stored: &Json, params: &Params) -> Result<Scenario> {
    // It may name SQL, since a scenario without policies is never run.
    let (origin, loader) = (Origin::generated(true), Loader::default());
    let mut tree = Tree { root: Node::empty_table(&origin), policies: Vec::new() };
    let keys = stored.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
    let is_needed = |key: &str| !["name", "policy", "sweep", "plot"].iter().any(|section| is_within(key, section));
    for (key, value) in keys.chain(params.iter()).filter(|(key, _)| is_needed(key)) {
        tree.assign(
            &Entry { key: key.into(), key_origin: origin.clone(), node: Node::from_json(value, &origin) },
            &loader,
        )?;
    }
    if let Some(clients) = tree.root.take("client") {
        let mut clients = clients.items().to_vec();
        clients.iter_mut().for_each(|client| drop(client.take("policy")));
        tree.root.set("client", &origin, tree.root.with(Data::List(clients)));
    }
    let swept_layouts = layout_names().into_iter().map(String::from).collect();
    SectionParser { loader: &loader, swept_layouts }.scenario(&tree)
}
