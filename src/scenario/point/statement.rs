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
        let mut point =
            Self { statement: None, setup: None, main, joins: Vec::new(), ..self.clone() }.resolve(loader)?;
        point.setup.statement = Some(statement);
        Ok(point)
    }
}
