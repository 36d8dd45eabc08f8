//! A change as it is offered: a few words, the SQL that makes it, and the statement's time under it.

use serde::Serialize;

use crate::engine::config::IoMethod;
use crate::scenario::Params;
use crate::scenario::write::value_text;
use crate::study::diagnose::changes::{Change, Kind, LARGE_READ, Tuning, WORKERS};
use crate::study::diagnose::prediction::{Added, time_after};
use crate::study::diagnose::server::{PATCH, Server};

/// A statement's time varies by about this factor from one run to the next. It is an estimate.
const NOISE: f64 = 1.05;

#[derive(Clone, Debug, Serialize)]
pub struct Cure {
    pub kind: Kind,
    pub text: String,
    pub policy: String,
    pub params: Params,
    pub likely_ms: Option<f64>,
    pub low_ms: Option<f64>,
    pub high_ms: Option<f64>,
    /// The text in two parts: a few words, and SQL to paste.
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl Cure {
    pub fn new(kind: Kind, label: String, lines: Vec<String>) -> Self {
        let text = [label.clone()].into_iter().chain(lines.iter().cloned()).collect::<Vec<_>>().join("\n");
        let (policy, params) = (String::new(), Params::default());
        Self { kind, text, policy, params, likely_ms: None, low_ms: None, high_ms: None, label, lines }
    }

    pub fn timed(self, measured_ms: f64, added: Added) -> Self {
        let after = |ms: f64| time_after(measured_ms, ms);
        let (likely, low, high) = (after(added.likely), after(added.low) / NOISE, after(added.high) * NOISE);
        Self { likely_ms: Some(likely), low_ms: Some(low), high_ms: Some(high), ..self }
    }
}

impl Tuning {
    fn label(self) -> String {
        match self {
            Self::Workers => format!("{WORKERS} I/O workers"),
            Self::Sync => "io_method sync".into(),
            Self::IoUring => "io_uring".into(),
            Self::Concurrency(reads) => format!("concurrency {reads}"),
            Self::LargeReads => format!("{} kB reads", 8 * LARGE_READ),
        }
    }
}

/// What a setting needs to take effect, in the order in which one would see to that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    Restart,
    Reload,
    Nothing,
}

impl Needs {
    fn of(setting: &str) -> Self {
        match setting {
            "io_method" | "io_max_combine_limit" => Self::Restart,
            "io_workers" | "io_min_workers" | "io_max_workers" => Self::Reload,
            _ => Self::Nothing,
        }
    }
}

impl Change {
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
        let mut lines: Vec<String> = own.into_iter().map(String::from).collect();
        let values = self.postgres(server).to_values();
        let mut settings: Vec<_> =
            values.iter().map(|(name, value)| (Needs::of(name), name, value_text(&value.to_json()))).collect();
        settings.sort_by_key(|(needs, name, _)| (*needs, *name));
        for (needs, name, value) in &settings {
            let is_of_upgrade = self.version != server.version && (*needs == Needs::Reload || server.version < 18);
            let version = if is_of_upgrade { format!("version {}; ", self.version) } else { String::new() };
            let caveat = match *name {
                _ if value == IoMethod::IoUring.word() => " and liburing; a managed service may not offer it",
                "io_workers" if server.is_version_open && server.version == 18 => {
                    "; on 19 it is io_min_workers, within io_max_workers"
                }
                _ => "",
            };
            lines.push(match needs {
                Needs::Restart => format!("ALTER SYSTEM SET {name} = {value};  -- {version}needs a restart{caveat}"),
                Needs::Reload => format!("ALTER SYSTEM SET {name} = {value};  -- {version}a reload is enough{caveat}"),
                Needs::Nothing => format!("SET {name} = {value};"),
            });
        }
        if let Some((Needs::Reload, ..)) = settings.first() {
            lines.push("SELECT pg_reload_conf();".into());
        }
        lines
    }
}
