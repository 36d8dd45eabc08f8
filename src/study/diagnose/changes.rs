//! The server that made a plan, and the changes of settings that its version allows.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::base::error::Result;
use crate::engine::config::{IoMethod, Postgres};
use crate::import::plan::Scan;
use crate::scenario::node::value_text;
use crate::scenario::{self, Changes, Library, Scenario};

const CONCURRENCY: &str = "postgres.effective_io_concurrency";
const METHOD: &str = "postgres.io_method";
const COMBINE_LIMIT: &str = "postgres.io_combine_limit";

pub struct Server {
    version: u32,
    /// What is known, as arguments of `--set`. The user's come last, and so win.
    pub sets: Vec<String>,
    /// Settings that held when the plan was made, and that an upgrade would change.
    pub present_params: Map<String, Json>,
    pub present_policy: &'static str,
    postgres: Postgres,
}

impl Server {
    pub fn of(scan: &Scan, given: &[String], library: &Arc<Library>) -> Result<Self> {
        let listed = ["effective_io_concurrency", "io_combine_limit", "io_method"].into_iter();
        let listed = listed.filter_map(|key| Some(format!("postgres.{key}={}", value_text(scan.settings.get(key)?))));
        // The stream's capacity is (effective_io_concurrency + 1) × io_combine_limit, unless pins are short.
        let from_capacity =
            scan.stream_capacity.filter(|capacity| capacity % 16.0 == 0.0 && (32.0..=16_016.0).contains(capacity));
        let from_capacity =
            from_capacity.filter(|_| scan.node.walks_an_index() && !scan.settings.contains_key("io_combine_limit"));
        let from_capacity = from_capacity.map(|capacity| format!("{CONCURRENCY}={}", capacity / 16.0 - 1.0));
        let mut sets: Vec<String> = from_capacity.into_iter().chain(listed).chain(given.iter().cloned()).collect();
        let postgres = |sets: &[String]| -> Result<Postgres> {
            let changes = Changes { sets: sets.to_vec(), ..Changes::default() };
            Ok(Scenario::new(scenario::from_json(&json!({}))?, &changes, library.clone())?.point(0)?.setup(0).postgres)
        };
        let known = postgres(&sets)?;
        let names_aio =
            is_set(&sets, "postgres.io_workers") || is_set(&sets, METHOD) && known.io_method != IoMethod::Sync;
        let version = match (known.has_dynamic_pool(), scan.version) {
            (true, _) => 19,
            (false, 17) if names_aio => 18,
            (false, version) => version,
        };
        if version == 19 && !is_set(&sets, "postgres.io_workers") {
            sets.insert(0, "postgres.io_min_workers=2".into());
        }
        let before_18 = [(METHOD, json!("sync")), (CONCURRENCY, json!(1))]
            .into_iter()
            .filter(|(key, _)| version < 18 && !is_set(&sets, key));
        let present_policy = match version {
            _ if scan.node.walks_an_index() && scan.stream_reads.is_none() => "off",
            19 => "pg19",
            _ => "doubling",
        };
        let present_params = before_18.map(|(key, value)| (key.to_owned(), value)).collect();
        Ok(Self { version, postgres: postgres(&sets)?, sets, present_params, present_policy })
    }

    pub fn knows(&self, key: &str) -> bool {
        is_set(&self.sets, key)
    }

    pub fn is_direct(&self) -> bool {
        self.postgres.direct_io
    }

    /// The changes to try: single ones first, and then pairs.
    pub fn changes(&self) -> Vec<Map<String, Json>> {
        let now = &self.postgres;
        let deeper = (CONCURRENCY, json!((4 * now.effective_io_concurrency).clamp(64, 1000)));
        let mut singles = vec![vec![deeper.clone()]];
        if self.version >= 18 {
            let workers = match now.has_dynamic_pool() {
                true => vec![("postgres.io_min_workers", json!(16)), ("postgres.io_max_workers", json!(32))],
                false => vec![("postgres.io_workers", json!(16))],
            };
            match now.io_method {
                IoMethod::Worker if now.worker_pool().min_workers < 16 => singles.push(workers),
                IoMethod::Worker => {}
                _ => singles.push([vec![(METHOD, json!("worker"))], workers].concat()),
            }
            singles.extend((now.io_method != IoMethod::IoUring).then(|| vec![(METHOD, json!("io_uring"))]));
        }
        let pairs: Vec<_> =
            singles[1..].iter().map(|change| [&change[..], std::slice::from_ref(&deeper)].concat()).collect();
        singles.extend((self.version >= 18 && now.io_combine_limit < 64).then(|| vec![(COMBINE_LIMIT, json!(64))]));
        let table =
            |change: Vec<(&str, Json)>| change.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        singles.into_iter().chain(pairs).map(table).collect()
    }

    pub fn assumptions(&self) -> Vec<String> {
        let now = &self.postgres;
        let workers = match now.worker_pool() {
            _ if now.io_method != IoMethod::Worker => String::new(),
            pool if pool.min_workers == pool.max_workers => format!(" with {} workers", pool.min_workers),
            pool => format!(" with {} to {} workers", pool.min_workers, pool.max_workers),
        };
        let settings = format!(
            "io_method = {}{workers}, effective_io_concurrency = {} and {} I/O; --set corrects these",
            now.io_method.word(),
            now.effective_io_concurrency,
            if now.direct_io { "direct" } else { "buffered" },
        );
        if self.version >= 18 {
            return vec![format!("The plan looks like version {}. Predictions start from {settings}.", self.version)];
        }
        let present = self
            .present_params
            .iter()
            .map(|(key, value)| format!("{} = {}", key.trim_start_matches("postgres."), value_text(value)));
        let present = present.collect::<Vec<_>>().join(" and ");
        let present = if present.is_empty() { present } else { format!(", which is simulated with {present}") };
        vec![format!(
            "The plan looks like version 17 or older{present}. The rows for the patch and for version 19 assume an upgrade, \
             and start from {settings}."
        )]
    }
}

fn is_set(sets: &[String], key: &str) -> bool {
    sets.iter().any(|set| set.trim_start().starts_with(key))
}
