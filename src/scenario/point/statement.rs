//! A scenario whose table and query are replaced by SQL.

use super::Point;
use crate::base::error::{Error, Result};
use crate::scenario::{Loader, ScanSpec, Scenario};

impl Scenario {
    pub(super) fn resolve_statement(&self, loader: &Loader) -> Result<Point> {
        let named = self.statement.as_ref();
        let named =
            named.ok_or_else(|| Error::of_key("setup", "this makes the tables of a --statement, and there is none"))?;
        Error::unless(self.clients.is_empty(), "client", || "a statement runs alone, without clients".into())?;
        let statement = (loader.statement(named, self.setup.as_ref())?, self.main.cache.for_statement()?);
        let main = ScanSpec { cache: self.main.cache.clone(), ..ScanSpec::default() };
        if main != self.main || !self.joins.is_empty() {
            loader.warn("the statement takes the place of [workload], [scan], [consumer] and any join".into());
        }
        let parameters = self.policies.iter().flat_map(|entry| entry.given_keys().to_json().as_object().cloned());
        let of_policies = parameters.flatten().map(|(name, _)| name).filter(|name| name != "use");
        let of_server =
            self.flat_keys().into_iter().filter_map(|(key, _)| Some(key.strip_prefix("postgres.")?.to_owned()));
        for name in of_server.chain(of_policies).filter(|name| statement.0.mentions(name)) {
            loader.warn(format!("the SQL names `{name}`, and if it sets that, the key of the same name has no effect"));
        }
        let mut point =
            Self { statement: None, setup: None, main, joins: Vec::new(), ..self.clone() }.resolve(loader)?;
        point.setup.statement = Some(statement);
        Ok(point)
    }
}
