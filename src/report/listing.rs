//! What is built in.

use serde_json::{Value as Json, json};

use super::page::Page;
use crate::policy::builtin::{BUILTINS, CLAIRVOYANT};
use crate::scenario::Loader;
use crate::scenario::builtin::{Embedded, MACHINES, SCENARIOS};
use crate::scenario::statements::STATEMENTS;
use crate::workload::layout::Layout;

/// Each kind, with its names and descriptions.
fn catalogue(loader: &Loader) -> [(&'static str, Vec<(String, String)>); 5] {
    let embedded = |files: &[Embedded]| files.iter().map(|file| (file.name.into(), file.description() + ".")).collect();
    let reference = (CLAIRVOYANT, "A reference that knows the future, and shows how much is left to win.");
    let custom = loader.custom.iter().map(|custom| (custom.name.as_str(), "Added by this program."));
    let policies = BUILTINS.iter().map(|builtin| (builtin.name, builtin.doc)).chain([reference]).chain(custom);
    let layouts = Layout::VARIANTS
        .iter()
        .map(|layout| (layout.word, layout.doc.trim()))
        .chain([("trace", "A real index, from a file.")]);
    let owned = |(name, doc): (&str, &str)| (name.to_owned(), doc.to_owned());
    [
        ("policies", policies.map(owned).collect()),
        ("layouts", layouts.map(owned).collect()),
        ("machines", embedded(MACHINES)),
        ("scenarios", embedded(SCENARIOS)),
        ("statements", STATEMENTS.iter().map(|own| (own.name.clone(), format!("{}.", own.description))).collect()),
    ]
}

pub fn page(loader: &Loader) -> Page {
    let mut page = Page::default();
    for (kind, items) in catalogue(loader) {
        page.heading(crate::base::format::capitalized(kind));
        page.items(items);
    }
    page.paragraph("`prefetchsim list NAME` prints a machine or a scenario, to read or to copy and change.");
    page
}

pub fn json(loader: &Loader) -> Json {
    let item = |(name, description)| json!({ "name": name, "description": description });
    Json::Object(
        catalogue(loader)
            .into_iter()
            .map(|(kind, items)| (kind.into(), items.into_iter().map(item).collect()))
            .collect(),
    )
}
