//! The changes that are worth simulating for a server, and the lines that make them.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::server::{NEWEST, PATCH, Server};
use crate::engine::config::{IoMethod, Postgres, ScanKind, ScanSettings};
use crate::scenario::Draft;
use crate::scenario::node::value_text;

const WORKERS: u32 = 16;
const LARGE_READ: u32 = 64;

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

/// What a setting needs to take effect. Any other can be changed in a session.
const AFTER_RESTART: [&str; 2] = [Postgres::io_method.name, Postgres::io_max_combine_limit.name];
const AFTER_RELOAD: [&str; 3] =
    [Postgres::io_workers.name, Postgres::io_min_workers.name, Postgres::io_max_workers.name];

impl Tuning {
    fn label(self) -> String {
        match self {
            Self::Workers => format!("{WORKERS} I/O workers"),
            Self::IoUring => "io_uring".into(),
            Self::Concurrency(reads) => format!("concurrency {reads}"),
            Self::LargeReads => format!("{} kB reads", 8 * LARGE_READ),
        }
    }

    fn write_to(self, settings: &mut Draft, version: u32, method: IoMethod) {
        match self {
            Self::Concurrency(reads) => settings.set(Postgres::effective_io_concurrency, reads),
            Self::IoUring => settings.set(Postgres::io_method, IoMethod::IoUring),
            Self::LargeReads => {
                settings.set(Postgres::io_max_combine_limit, LARGE_READ).set(Postgres::io_combine_limit, LARGE_READ)
            }
            Self::Workers if version >= NEWEST => {
                settings.set(Postgres::io_max_workers, 2 * WORKERS).set(Postgres::io_min_workers, WORKERS)
            }
            Self::Workers => settings.set(Postgres::io_workers, WORKERS),
        };
        if self == Self::Workers && method != IoMethod::Worker {
            settings.set(Postgres::io_method, IoMethod::Worker);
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
        let methods = [(Tuning::Workers, has_few_workers), (Tuning::IoUring, method != IoMethod::IoUring)];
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
    pub fn postgres(&self, server: &Server) -> Draft {
        let mut settings = Draft::default();
        self.tunings.iter().for_each(|tuning| tuning.write_to(&mut settings, self.version, self.method(server)));
        settings
    }

    /// All the keys of a scenario that it changes.
    pub fn params(&self, server: &Server) -> Map<String, Json> {
        Draft::default()
            .set_some(ScanSettings::kind, (self.kind == Kind::Plan).then_some(ScanKind::Bitmap))
            .set_some(Postgres::version, (self.kind == Kind::Upgrade).then_some(self.version))
            .overlay(&self.postgres(server))
            .params()
    }

    /// A few words for a table. `patch` is what the index prefetching patch is called there.
    pub fn label(&self, server: &Server, patch: &str) -> String {
        let upgrade = if self.version == server.version || self.policy.is_some() {
            String::new()
        } else {
            format!(" on version {}", self.version)
        };
        let tried = (self.kind == Kind::Try).then(|| format!("your change{upgrade}"));
        let base = match (self.kind, self.policy.as_deref()) {
            (_, Some(PATCH)) => Some(if server.is_patched { "index prefetching" } else { patch }.into()),
            (_, Some(policy)) => Some(policy.into()),
            (Kind::Plan, _) => Some("a bitmap scan".into()),
            (Kind::Upgrade, _) => Some(format!("version {}", self.version)),
            _ => None,
        };
        let words = tried.into_iter().chain(base).chain(self.tunings.iter().map(|tuning| tuning.label()));
        words.collect::<Vec<String>>().join(" + ")
    }

    /// SQL to paste.
    pub fn lines(&self, server: &Server) -> Vec<String> {
        let own = match (self.kind, self.policy.as_deref()) {
            (Kind::Plan, _) => Some("SET LOCAL enable_indexscan = off;  -- in a transaction with only this statement"),
            (_, Some(PATCH)) if server.is_patched => Some("SET enable_indexscan_prefetch = on;"),
            _ => None,
        };
        let line = |(name, value): (&String, &Json)| {
            let (value, needs_reload) = (value_text(value), AFTER_RELOAD.contains(&name.as_str()));
            let is_of_upgrade = self.version != server.version && (needs_reload || server.version < 18);
            let version = if is_of_upgrade { format!("version {}; ", self.version) } else { String::new() };
            let library = if value == IoMethod::IoUring.word() { " and a build with liburing" } else { "" };
            if AFTER_RESTART.contains(&name.as_str()) {
                format!("ALTER SYSTEM SET {name} = {value};  -- {version}needs a restart{library}")
            } else if needs_reload {
                format!("ALTER SYSTEM SET {name} = {value};  -- {version}a reload is enough")
            } else {
                format!("SET {name} = {value};")
            }
        };
        let settings = self.postgres(server);
        let has_any = |names: &[&str]| settings.entries::<Postgres>().any(|(name, _)| names.contains(&name.as_str()));
        let reload = (has_any(&AFTER_RELOAD) && !has_any(&AFTER_RESTART)).then(|| "SELECT pg_reload_conf();".into());
        own.map(String::from).into_iter().chain(settings.entries::<Postgres>().map(line)).chain(reload).collect()
    }
}
