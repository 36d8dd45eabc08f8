//! The results of a scenario, as they are stored.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::outputs::Outputs;
use super::seal::Content;
use super::shard::Shard;
use crate::base::error::{Error, Result, newer_format};
use crate::base::input::text;
use crate::base::limits;
use crate::engine::{MODEL_REVISION, Metrics, Outcome};
use crate::native::CodeAddress;
use crate::scenario::write::value_text;
use crate::scenario::{Params, StoredScenario, Sweep};

pub const FORMAT: u64 = 1;
pub(super) const BASELINE_FILE: &str = "results.off.json";

/// One policy, at one point of a sweep, in one repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The policy's name.
    pub policy: String,
    pub(crate) params: Params,
    /// Counted from 0.
    pub repeat: u64,
    /// The point's place in the sweep, counted from 0 with the last axis changing fastest.
    pub point: usize,
    /// What the run measured. With joins, it covers all of the backend's scans.
    pub metrics: Metrics,
    /// With joins, each scan, the outer first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<ScanRun>,
    /// The other backends, in the scenario's order. An entry with a `count` is here that many times.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<ClientRun>,
}

/// One of the scans of a [`Run`] that has joins.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanRun {
    /// What it measured. Its `elapsed_ms` is the part of the run's time that went on this scan.
    pub metrics: Metrics,
}

/// One of the other backends of a [`Run`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClientRun {
    /// What it measured.
    pub metrics: Metrics,
}

/// What one run gives.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measured {
    pub metrics: Metrics,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<ScanRun>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<ClientRun>,
    /// See [`Outcome::reached`].
    #[serde(skip)]
    pub reached: Vec<CodeAddress>,
}

impl From<Outcome> for Measured {
    fn from(outcome: Outcome) -> Self {
        let clients = outcome.clients.into_iter().map(|client| ClientRun { metrics: client.metrics }).collect();
        let scans = outcome.scans.into_iter().map(|metrics| ScanRun { metrics }).collect();
        Self { metrics: outcome.metrics, scans, clients, reached: outcome.reached }
    }
}

impl Run {
    /// The value of a swept key, as it would be typed.
    pub fn param(&self, key: &str) -> Option<String> {
        self.params.get(key).map(value_text)
    }

    /// The top-level backend, and then the clients.
    pub(crate) fn backends(&self) -> impl Iterator<Item = &Metrics> {
        [&self.metrics].into_iter().chain(self.clients.iter().map(|client| &client.metrics))
    }

    pub(crate) fn last_to_end(&self) -> &Metrics {
        self.backends().fold(&self.metrics, |last, next| if next.elapsed_ms > last.elapsed_ms { next } else { last })
    }

    pub(crate) fn record(&mut self, measured: Measured) {
        Measured { metrics: self.metrics, scans: self.scans, clients: self.clients, .. } = measured;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    pub format: u64,
    /// The version of prefetchsim that wrote them.
    pub version: String,
    /// Equal only for the same scenario, with the same files, under the same simulator.
    pub fingerprint: String,
    pub scenario: StoredScenario,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// By point, then repeat, then policy. The report writes them itself, a line each.
    #[serde(skip_serializing)]
    pub runs: Vec<Run>,
    /// The runs of `off` where it is not listed. A shard holds them; a whole result has them in a file beside it.
    #[serde(default, skip_serializing)]
    pub baseline_runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
struct Baseline<Runs> {
    format: u64,
    fingerprint: String,
    runs: Runs,
}

impl Results {
    /// Makes results without any runs. Every point must have been resolved first, so that all its files have been read.
    pub fn of(sweep: &Sweep, shard: Option<Shard>) -> Result<Self> {
        let version = env!("CARGO_PKG_VERSION");
        let identity = serde_json::json!([version, MODEL_REVISION, sweep.identity()?]);
        let fingerprint = format!("{:032x}", xxh3_128(identity.to_string().as_bytes()));
        let (runs, baseline_runs) = (Vec::new(), Vec::new());
        Ok(Self {
            format: FORMAT,
            version: version.into(),
            fingerprint,
            scenario: StoredScenario::of(sweep)?,
            shard,
            runs,
            baseline_runs,
        })
    }

    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let source = text::read_back(path, limits::RESULT_BYTES)?;
        text::check_memory(&source, 2)?;
        let unreadable = |cause| Error::in_file(path, format!("these are not prefetchsim's results: {cause}"));
        let Versioned { format } = serde_json::from_str(&source.text).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Error::in_file(path, newer_format("results file", format, FORMAT)));
        }
        let mut results: Self = serde_json::from_str(&source.text).map_err(unreadable)?;
        drop(source);
        // The runs of `off` can be repeated, so a file of them that is missing, damaged or another scenario's is
        // ignored.
        let beside = || text::read_back(&path.with_file_name(BASELINE_FILE), limits::RESULT_BYTES).ok();
        let stored = results.shard.is_none().then(beside).flatten();
        let stored = stored.and_then(|source| serde_json::from_str::<Baseline<Vec<Run>>>(&source.text).ok());
        if let Some(stored) = stored.filter(|stored| stored.fingerprint == results.fingerprint) {
            results.baseline_runs = stored.runs;
        }
        Ok(results)
    }

    pub fn save_baseline(&self, folder: &Path, outputs: Outputs) -> Result<()> {
        if self.shard.is_some() || self.baseline_runs.is_empty() {
            return Ok(());
        }
        let stored = Baseline { format: FORMAT, fingerprint: self.fingerprint.clone(), runs: &self.baseline_runs };
        outputs
            .write_with(&folder.join(BASELINE_FILE), Content::Results, |out| Ok(serde_json::to_writer(out, &stored)?))
    }
}
