//! A `[[policy]]` entry: the code that it uses, and its keys laid over that code's preset.

use std::fmt;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::FileName;
use crate::base::error::Result;
use crate::base::settings::{Setting, Values};
use crate::engine::config::Postgres;
use crate::native::{Binary, Build, Server};
use crate::policy::builtin::{self, Builtin, CLAIRVOYANT};
use crate::policy::rules::{InFlight, OnReset, QueueFull, RuleOverrides, Rules, Start};
use crate::policy::script::Script;
use crate::policy::{Overrides, Policy, PolicyFactory, PolicySpec, ServerCode, WholeServer};

pub const OFF: &str = "off";

/// The rule keys that stand for code in `read_stream.c`, and so are not a built PostgreSQL's.
const STREAM_KEYS: [&str; 4] = ["start_distance", "ramp", "combine_backward", "on_reset"];

/// A policy that a Rust program has added.
#[derive(Clone)]
pub struct CustomPolicy {
    pub name: String,
    pub base: &'static Builtin,
    pub make: Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>,
}

#[derive(Clone)]
pub enum Code {
    Builtin(&'static Builtin),
    Script(Arc<Script>),
    Custom(Arc<CustomPolicy>),
    Build(Arc<Build>),
    Server(Arc<Server>),
    Clairvoyant,
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Code")
    }
}

impl Code {
    /// The built-in policy whose preset it has.
    fn base(&self) -> Option<&'static Builtin> {
        match self {
            Self::Builtin(builtin) => Some(builtin),
            Self::Script(script) => Some(script.base),
            Self::Custom(custom) => Some(custom.base),
            Self::Build(_) | Self::Server(_) | Self::Clairvoyant => None,
        }
    }

    /// `off` and `clairvoyant` are references, so rule keys do not change them.
    pub fn is_reference(&self) -> bool {
        matches!(self, Self::Clairvoyant | Self::Builtin(Builtin { name: OFF, .. }))
    }

    pub fn decides_in_stream(&self, key: &str) -> bool {
        match self {
            Self::Build(_) => STREAM_KEYS.contains(&key),
            Self::Server(_) => Rules::SETTINGS.iter().any(|rule| rule.name == key),
            _ => false,
        }
    }

    /// A server's setting becomes a parameter when it is first named, unless the scenario has a key for it.
    pub fn learn(&self, key: &str) {
        if let Self::Server(server) = self
            && key != "use"
            && Postgres::SETTINGS.iter().all(|setting| setting.name != key)
        {
            server.learn(key);
        }
    }

    pub fn parameters(&self) -> Vec<Setting> {
        match self {
            Self::Builtin(builtin) => builtin.settings.to_vec(),
            Self::Script(script) => [script.base.settings, &script.parameters].concat(),
            Self::Build(build) => build.parameters.clone(),
            Self::Server(server) => server.parameters(),
            Self::Custom(_) | Self::Clairvoyant => Vec::new(),
        }
    }

    fn preset(&self) -> Rules {
        match (self.base(), self) {
            (Some(base), _) => (base.preset)(),
            // The scan is the patch's. Where the stream cannot pause, it is reset instead, as the patch did then.
            (None, Self::Build(build)) => Rules {
                start: Start::AfterSwitches(4),
                throttle: build.can_pause,
                queue_full: if build.can_pause { QueueFull::Pause } else { QueueFull::Reset },
                in_flight: if build.attaches { InFlight::Attach } else { InFlight::Wait },
                offload_large_reads: build.offloads_large_reads,
                ..Rules::default()
            },
            (None, _) => Rules {
                in_flight: InFlight::Attach,
                offload_large_reads: true,
                on_reset: OnReset::Abandon,
                ..Rules::default()
            },
        }
    }

    /// Nothing is known of a Rust program's code.
    fn identity(&self) -> Option<String> {
        match self {
            Self::Builtin(builtin) => Some(builtin.name.into()),
            Self::Script(script) => Some(script.source.text.clone()),
            Self::Build(build) => Some(build.digest().to_string()),
            Self::Server(server) => Some(format!("whole {}", server.digest)),
            Self::Clairvoyant => Some(CLAIRVOYANT.into()),
            Self::Custom(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct PolicyEntry {
    pub name: String,
    /// Its `use`.
    pub used: FileName,
    pub code: Code,
    /// A value for each of the code's own parameters.
    pub parameters: Values,
    pub overrides: RuleOverrides,
}

impl PolicyEntry {
    /// With every key at its default.
    pub fn new(name: String, used: FileName, code: Code) -> Self {
        Self { name, used, parameters: Values::defaults(&code.parameters()), code, overrides: RuleOverrides::default() }
    }

    pub fn built_in(name: &'static str) -> Self {
        Self::new(
            name.into(),
            name.into(),
            Code::Builtin(builtin::find(name).expect("the program knows its own policies")),
        )
    }
    pub fn is_off(&self) -> bool {
        matches!(self.code, Code::Builtin(Builtin { name: OFF, .. }))
    }

    pub fn is_clairvoyant(&self) -> bool {
        matches!(self.code, Code::Clairvoyant)
    }

    pub fn script(&self) -> Option<&Script> {
        if let Code::Script(script) = &self.code { Some(script) } else { None }
    }

    pub fn build(&self) -> Option<&Build> {
        if let Code::Build(build) = &self.code { Some(build) } else { None }
    }

    pub fn server(&self) -> Option<&Server> {
        if let Code::Server(server) = &self.code { Some(server) } else { None }
    }

    /// It is a built or an installed PostgreSQL.
    pub fn is_native(&self) -> bool {
        matches!(self.code, Code::Build(_) | Code::Server(_))
    }

    pub fn counts_blocks(&self) -> bool {
        self.build().is_some_and(|build| build.counts_blocks) || self.server().is_some_and(Server::counts_blocks)
    }

    pub fn has_assertions(&self) -> bool {
        self.build().is_some_and(|build| build.has_assertions)
            || self.server().is_some_and(|server| server.has_assertions)
    }

    /// Its machine code.
    pub fn binaries(&self) -> Result<Vec<Binary>> {
        self.server()
            .map_or_else(|| self.build().map(Build::binary).into_iter().collect(), |server| Ok(server.binaries()))
    }

    /// If it [counts its blocks](Self::counts_blocks), those that do.
    pub fn counted_binaries(&self) -> Result<Vec<Binary>> {
        self.server().map_or_else(|| self.binaries(), |server| Ok(server.counted_binaries()))
    }

    /// Is its stream that of version 19, or based on it?
    pub fn is_of_version_19(&self) -> bool {
        match &self.code {
            Code::Build(build) => build.has_growing_pool,
            Code::Server(server) => server.install.has_worker_pool,
            other => other.base().is_some_and(|base| base.is_of_version_19),
        }
    }

    pub fn rules(&self) -> Rules {
        self.overrides.over(self.code.preset())
    }

    /// Every key that bears on it, with its value.
    pub fn all_keys(&self) -> Values {
        let mut keys = self.parameters.clone();
        keys.extend(self.rules().to_values());
        keys.retain(|key| !self.code.is_reference() && !self.code.decides_in_stream(key));
        keys
    }

    /// The keys that a scenario must give. A rule key overrides a policy's code even at its default value.
    pub fn given_keys(&self) -> Values {
        let mut keys = self.parameters.clone().without_defaults(&self.code.parameters());
        keys.extend(self.overrides.to_values());
        keys
    }

    pub fn spec(&self) -> PolicySpec {
        let parameters = self.parameters.clone();
        let digest = self.code.identity().map(|code| xxh3_128(format!("{parameters:?} {code}").as_bytes()));
        let factory = match self.code.clone() {
            Code::Builtin(builtin) => PolicyFactory::Policy(Arc::new(move || (builtin.make)(&parameters))),
            Code::Script(script) => PolicyFactory::Policy(Arc::new(move || script.instantiate(&parameters))),
            Code::Custom(custom) => PolicyFactory::Policy(custom.make.clone()),
            Code::Build(build) => {
                PolicyFactory::Server(Arc::new(ServerCode { arguments: build.arguments(&parameters), build }))
            }
            Code::Server(server) => PolicyFactory::WholeServer(Arc::new(WholeServer { server, settings: parameters })),
            Code::Clairvoyant => PolicyFactory::Clairvoyant,
        };
        let overrides = Overrides {
            start: self.overrides.start.is_some(),
            give_up: self.overrides.give_up.is_some(),
            queue_full: self.overrides.queue_full.is_some(),
            yield_rule: self.overrides.yield_rule.is_some(),
            in_flight: self.overrides.in_flight.is_some(),
            ignores_start_rules: self.is_clairvoyant(),
        };
        PolicySpec { name: self.name.clone(), factory, digest, rules: self.rules(), overrides }
    }
}
