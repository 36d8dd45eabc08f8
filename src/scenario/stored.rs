//! The scenario within stored results. It is read without any of the files that it names, which may be gone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::keys::PlotSettings;
use super::{Arguments, Axes, Document, Loader, Params, Scenario, Sweep, parse};
use crate::base::error::{Error, Result};

#[derive(Clone, Debug, Deserialize)]
pub struct ListedPolicy {
    pub name: String,
    #[serde(rename = "use")]
    pub used: String,
}

/// The parts that a [`Scenario`] could hold only by loading their code.
#[derive(Deserialize)]
struct Names {
    name: String,
    policy: Vec<ListedPolicy>,
    #[serde(default)]
    client: Vec<ClientNames>,
}

#[derive(Deserialize)]
struct ClientNames {
    policy: Option<ListedPolicy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Json", into = "Json")]
pub struct StoredScenario {
    pub name: String,
    /// The first point, with every key given and without policies.
    pub first: Scenario,
    pub policies: Vec<ListedPolicy>,
    /// For each of the first point's clients, the name of its policy if it has one of its own.
    pub client_policies: Vec<Option<String>>,
    pub axes: Axes,
    pub plot: PlotSettings,
    /// It is written again just as it was read.
    tree: Json,
}

impl TryFrom<Json> for StoredScenario {
    type Error = Error;

    fn try_from(tree: Json) -> Result<Self> {
        let Names { name, policy, client } = Names::deserialize(&tree).map_err(Error::new)?;
        let client_policies = client.into_iter().map(|client| Some(client.policy?.name)).collect();
        let (axes, plot) = parse::stored::axes_and_plot(&tree)?;
        let first = parse::stored::scenario(&tree, &Params::default())?;
        Ok(Self { name, first, policies: policy, client_policies, axes, plot, tree })
    }
}

impl From<StoredScenario> for Json {
    fn from(stored: StoredScenario) -> Self {
        stored.tree
    }
}

impl StoredScenario {
    pub fn of(sweep: &Sweep) -> Result<Self> {
        sweep.stored()?.try_into()
    }

    /// Only the first point's keys are stored. Where those do not suffice for another point, it stands for that too.
    pub fn at(&self, params: &Params) -> Scenario {
        parse::stored::scenario(&self.tree, params).unwrap_or_else(|_| self.first.clone())
    }

    /// See [`Scenario::has_equal_clients`].
    pub fn has_equal_clients(&self, params: &Params) -> bool {
        self.client_policies.iter().all(Option::is_none) && self.at(params).has_equal_clients()
    }

    /// Is this key swept, or a table that holds it?
    pub fn is_swept(&self, key: &str) -> bool {
        self.axes.keys().any(|swept| parse::is_within(key, swept))
    }

    /// The sweep again, if its files are at hand.
    pub fn load(&self, loader: &Arc<Loader>) -> Result<Sweep> {
        Document::of_stored(&self.tree).parse(&Arguments::default(), loader)
    }
}
