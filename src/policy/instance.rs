//! Joins a policy's code to its rule keys. A key that the user gave wins over the code, and the code over a preset.

use std::fmt;
use std::sync::Arc;

use super::rules::{self, InFlight, QueueFull, Rules, Start};
use super::{Policy, Version18, View};
use crate::base::settings::Values;
use crate::native::{Build, Server};

/// Makes the policy for one query.
#[derive(Clone)]
pub enum PolicyFactory {
    Policy(Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>),
    /// The stream of a built PostgreSQL, which makes its own decisions. The rule keys make the scan's.
    Server(Arc<ServerCode>),
    /// An installed server, which makes every decision itself.
    WholeServer(Arc<WholeServer>),
    /// Only the engine can make this one, since it needs the future.
    Clairvoyant,
}

pub struct ServerCode {
    pub build: Arc<Build>,
    /// The values of its parameters.
    pub arguments: Vec<i32>,
}

pub struct WholeServer {
    pub server: Arc<Server>,
    /// Those that the policy's keys change.
    pub settings: Values,
}

impl fmt::Debug for PolicyFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PolicyFactory")
    }
}

/// The decisions that the user has settled with a key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub start: bool,
    pub give_up: bool,
    pub queue_full: bool,
    pub yield_rule: bool,
    pub in_flight: bool,
    /// For the clairvoyant reference, which starts a stream when it pays, on any kind of scan.
    pub ignores_start_rules: bool,
}

/// A policy with all its settings, ready to run any number of times.
#[derive(Clone, Debug)]
pub struct PolicySpec {
    pub name: String,
    pub factory: PolicyFactory,
    /// A hash of its code and its parameters. Nothing is known of a policy that a Rust program has added.
    pub digest: Option<u128>,
    pub rules: Rules,
    pub overrides: Overrides,
}

impl PolicySpec {
    pub fn counts_blocks(&self) -> bool {
        self.server().is_some_and(|code| code.build.counts_blocks)
            || self.whole_server().is_some_and(|whole| whole.server.counts_blocks())
    }
    /// The policy for one query. It must not be the clairvoyant reference.
    pub fn make(&self) -> PolicyInstance {
        self.instance(match &self.factory {
            PolicyFactory::Policy(make) => make(),
            // These hooks leave each of the scan's decisions to its key.
            PolicyFactory::Server(_) | PolicyFactory::WholeServer(_) => Box::new(Version18),
            PolicyFactory::Clairvoyant => unreachable!("only the engine can make the reference"),
        })
    }

    pub fn server(&self) -> Option<&Arc<ServerCode>> {
        if let PolicyFactory::Server(code) = &self.factory { Some(code) } else { None }
    }

    pub fn whole_server(&self) -> Option<&WholeServer> {
        if let PolicyFactory::WholeServer(whole) = &self.factory { Some(whole) } else { None }
    }

    pub fn instance(&self, hooks: Box<dyn Policy>) -> PolicyInstance {
        PolicyInstance::new(hooks, self.rules, self.overrides)
    }
}

/// One query's policy, as the engine questions it.
pub struct PolicyInstance {
    pub hooks: Box<dyn Policy>,
    pub rules: Rules,
    overrides: Overrides,
    gave_up: Option<bool>,
}

impl PolicyInstance {
    pub fn new(hooks: Box<dyn Policy>, rules: Rules, overrides: Overrides) -> Self {
        Self { hooks, rules, overrides, gave_up: None }
    }

    pub fn should_start(&mut self, view: &View) -> bool {
        // Bitmap and sequential scans create their stream with the scan. The start rules are the index patch's.
        if view.scan.is_table_scan() && view.scan.drops == 0 && !self.overrides.ignores_start_rules {
            return self.rules.start != Start::Never;
        }
        if view.tuple_bound().is_some_and(|bound| bound <= self.rules.bound_veto) || self.gave_up == Some(true) {
            return false;
        }
        // The key settles only the first start, so a policy that drops its stream can still begin another.
        let own = if self.overrides.start && view.scan.drops == 0 { None } else { self.hooks.should_start(view) };
        // A start rule stays true once it is due, and would undo every drop.
        own.unwrap_or_else(|| view.scan.drops == 0 && self.rules.start.is_due(view))
    }

    pub fn should_drop(&mut self, view: &View) -> bool {
        let own = if self.overrides.give_up { None } else { self.hooks.should_drop(view) };
        own.unwrap_or(self.gave_up == Some(true))
    }

    /// Look-ahead is about to load a leaf.
    pub fn consider_giving_up(&mut self, view: &View) {
        if self.rules.give_up && self.gave_up.is_none() {
            self.gave_up = rules::gives_up(view);
        }
    }

    /// What to do if look-ahead may not load another leaf.
    pub fn queue_full(&mut self, view: &View) -> Option<QueueFull> {
        let limit = self.hooks.batch_limit(view).unwrap_or(u32::MAX).min(view.max_batches());
        (view.batches_ahead() + 1 >= limit).then(|| {
            let own = if self.overrides.queue_full { None } else { self.hooks.on_queue_full(view) };
            own.unwrap_or(self.rules.queue_full)
        })
    }

    pub fn should_yield(&mut self, view: &View) -> bool {
        let own = if self.overrides.yield_rule { None } else { self.hooks.should_yield(view) };
        own.unwrap_or_else(|| self.rules.yield_rule.fires(self.rules.yield_batches, view))
    }

    pub fn in_flight(&mut self, view: &View) -> InFlight {
        let own = if self.overrides.in_flight { None } else { self.hooks.on_in_flight(view) };
        own.unwrap_or(self.rules.in_flight)
    }

    /// The highest distance that the stream may have now.
    pub fn distance_ceiling(&self, view: &View) -> u32 {
        match self.rules.ramp {
            Some(ramp) => view.max_pinned().min((1.0 + ramp * (view.delivered() + 1) as f64) as u32),
            None => view.max_pinned(),
        }
    }
}
