//! The changes that are worth simulating for a server.

use serde::Serialize;

use super::server::{NEWEST, Server};
use crate::engine::config::{IoMethod, PostgresOverrides, ScanKind};
use crate::scenario::Params;

pub const WORKERS: u32 = 16;
pub const LARGE_READ: u32 = 64;

/// In the order of the answer, which has what works today first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    ReadLess,
    Plan,
    Setting,
    Upgrade,
    Patch,
    Try,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    Workers,
    Sync,
    IoUring,
    Concurrency(u32),
    LargeReads,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: Kind,
    pub version: u32,
    /// In place of the version's own.
    pub policy: Option<String>,
    pub tunings: Vec<Tuning>,
}

impl Tuning {
    fn write_to(self, settings: &mut PostgresOverrides, version: u32, method: IoMethod) {
        match self {
            Self::Concurrency(reads) => settings.effective_io_concurrency = Some(reads),
            Self::Sync => settings.io_method = Some(IoMethod::Sync),
            Self::IoUring => settings.io_method = Some(IoMethod::IoUring),
            Self::LargeReads => {
                settings.io_max_combine_limit = Some(LARGE_READ);
                settings.io_combine_limit = Some(LARGE_READ);
            }
            Self::Workers if version >= NEWEST => {
                settings.io_max_workers = Some(2 * WORKERS);
                settings.io_min_workers = Some(WORKERS);
            }
            Self::Workers => settings.io_workers = Some(WORKERS),
        }
        if self == Self::Workers && method != IoMethod::Worker {
            settings.io_method = Some(IoMethod::Worker);
        }
    }
}

impl Change {
    pub fn none(server: &Server) -> Self {
        Self { kind: Kind::Setting, version: server.version, policy: None, tunings: Vec::new() }
    }

    /// Each kind of change comes alone first, and then with settings. `tried` has the version that `--try` asks for.
    pub fn all(server: &Server, policies: &[String], tried: Option<u32>) -> Vec<Self> {
        let now = Self::none(server);
        let with_policy =
            |kind, policy: &String| Self { kind, version: NEWEST, policy: Some(policy.clone()), ..now.clone() };
        let mut bases = vec![Self { kind: Kind::Plan, ..now.clone() }, now.clone()];
        bases.extend(((server.version + 1).max(18)..=NEWEST).map(|version| Self {
            kind: Kind::Upgrade,
            version,
            ..now.clone()
        }));
        bases.extend(policies.iter().map(|policy| with_policy(Kind::Patch, policy)));
        let mut all: Vec<Self> = bases.iter().flat_map(|base| base.tuned(server)).collect();
        if let Some(version) = tried {
            all.push(Self { kind: Kind::Try, version, ..now.clone() });
            all.extend(policies.iter().map(|policy| with_policy(Kind::Try, policy)));
        }
        all
    }

    fn method(&self, server: &Server) -> IoMethod {
        if server.version < 18 && self.version >= 18 { IoMethod::Worker } else { server.postgres.io_method }
    }

    fn tuned(&self, server: &Server) -> Vec<Self> {
        let (now, method) = (&server.postgres, self.method(server));
        let deeper = Tuning::Concurrency((4 * now.effective_io_concurrency).clamp(64, 1000));
        let has_few_workers = method != IoMethod::Worker || now.worker_pool().min_workers < WORKERS;
        let methods = [
            (Tuning::Workers, has_few_workers),
            (Tuning::Sync, method != IoMethod::Sync && !now.direct_io),
            (Tuning::IoUring, method != IoMethod::IoUring),
        ];
        let methods = methods.into_iter().filter(|(_, is_new)| *is_new && self.version >= 18).map(|(tuning, _)| tuning);
        let mut lists = vec![vec![], vec![deeper]];
        if self.kind == Kind::Setting {
            lists.extend(methods.clone().map(|tuning| vec![tuning]));
            lists.extend((self.version >= 18 && now.io_combine_limit < LARGE_READ).then(|| vec![Tuning::LargeReads]));
        }
        lists.extend(methods.map(|tuning| vec![tuning, deeper]));
        lists.into_iter().map(|tunings| Self { tunings, ..self.clone() }).collect()
    }

    /// Is it the same change with some of the settings left out?
    pub fn is_part_of(&self, other: &Self) -> bool {
        self.has_base_of(other) && self != other && self.tunings.iter().all(|tuning| other.tunings.contains(tuning))
    }

    pub fn has_base_of(&self, other: &Self) -> bool {
        (self.kind, self.version, &self.policy) == (other.kind, other.version, &other.policy)
    }

    /// The keys of `[postgres]` that it changes.
    pub fn postgres(&self, server: &Server) -> PostgresOverrides {
        let mut settings = PostgresOverrides::default();
        self.tunings.iter().for_each(|tuning| tuning.write_to(&mut settings, self.version, self.method(server)));
        settings
    }

    /// All the keys of a scenario that it changes.
    pub fn params(&self, server: &Server) -> Params {
        let step = match self.kind {
            Kind::Plan => Some(("scan.kind".into(), ScanKind::Bitmap.word().into())),
            Kind::Upgrade => Some(("postgres.version".into(), self.version.into())),
            _ => None,
        };
        let settings = self.postgres(server).to_values();
        step.into_iter()
            .chain(settings.iter().map(|(key, value)| (format!("postgres.{key}"), value.to_json())))
            .collect()
    }
}
