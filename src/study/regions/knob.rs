//! One key of a scenario that the search may turn, with the values that it tries.

use serde_json::Value as Json;

use crate::base::settings::{ToValue, Value};
use crate::engine::config::ScanKind;
use crate::scenario::{Entries, ScanSpec, Scenario};
use crate::workload::Direction;
use crate::workload::cache::{CacheState, Misses};

/// A query of at most this many rows is run this many times, each at another place in the index.
const SHORT_QUERY: u64 = 100;
const SHORT_QUERIES: u64 = 20;

/// A planner gives two workers only to a scan of this many pages, three times `min_parallel_table_scan_size`.
const PAGES_FOR_TWO_WORKERS: u64 = 3072;

/// One of a knob's values.
pub struct Notch {
    /// As a scenario has it. It is null for a key that is left out.
    pub written: Json,
    /// Where it lies among the others, if they have an order.
    pub number: Option<f64>,
}

/// Whose key a knob is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    TopLevel,
    /// The inner side of the last join, or else the only scan.
    LastScan,
}

type Read = Box<dyn Fn(&Scenario) -> Option<Option<Value>> + Send + Sync>;
type Write = Box<dyn Fn(&mut Scenario, usize) + Send + Sync>;

pub struct Knob {
    /// Within its owner.
    pub key: &'static str,
    owner: Owner,
    pub notches: Vec<Notch>,
    pub is_ordered: bool,
    /// A smaller value makes a smaller case.
    pub is_size: bool,
    /// The notch of a case that does not need the key.
    pub plain: Option<usize>,
    /// How often a random case has it turned.
    pub chance: f64,
    /// It answers `None` for a case that has no such key.
    read: Read,
    write: Write,
}

fn number_of(value: &Value) -> Option<f64> {
    match value {
        Value::Count(count) | Value::Size(count) => Some(*count as f64),
        Value::Number(number) => Some(*number),
        Value::Text(word) if ["cold", "device"].contains(&&**word) => Some(0.0),
        Value::Text(word) if ["cached", "os"].contains(&&**word) => Some(1.0),
        _ => None,
    }
}

impl Knob {
    pub fn new<T: ToValue + Clone + Send + Sync + 'static>(
        key: &'static str,
        values: impl IntoIterator<Item = T>,
        get: impl Fn(&Scenario) -> Option<T> + Send + Sync + 'static,
        set: impl Fn(&mut Scenario, T) + Send + Sync + 'static,
    ) -> Self {
        let values: Vec<T> = values.into_iter().collect();
        let notch = |value: Option<Value>| Notch {
            written: value.as_ref().map_or(Json::Null, Value::to_json),
            number: value.as_ref().and_then(number_of),
        };
        Self {
            key,
            owner: Owner::TopLevel,
            notches: values.iter().map(|value| notch(value.to_value())).collect(),
            is_ordered: false,
            is_size: false,
            plain: Some(0),
            chance: 0.0,
            read: Box::new(move |case| get(case).map(|value| value.to_value())),
            write: Box::new(move |case, notch| set(case, values[notch].clone())),
        }
    }

    /// For a key that is one field.
    pub fn of<T: ToValue + Clone + Send + Sync + 'static>(
        key: &'static str,
        values: impl IntoIterator<Item = T>,
        field: fn(&mut Scenario) -> Option<&mut T>,
    ) -> Self {
        let set = move |case: &mut Scenario, value: T| field(case).into_iter().for_each(|field| *field = value.clone());
        Self::new(key, values, move |case| field(&mut case.clone()).cloned(), set)
    }

    pub fn owned_by(self, owner: Owner) -> Self {
        Self { owner, ..self }
    }

    pub fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    /// An ordered knob whose plain value, if it has one, is to be left out.
    pub fn size(self) -> Self {
        let plain = self.notches.iter().position(|notch| notch.written.is_null());
        Self { is_ordered: true, is_size: true, plain, ..self }
    }

    /// The plain value is the first, unless another is named here.
    pub fn plain_at(self, written: impl Into<Json>) -> Self {
        let written = written.into();
        Self { plain: self.notches.iter().position(|notch| notch.written == written), ..self }
    }

    pub fn turned(self, chance: f64) -> Self {
        Self { chance, ..self }
    }

    /// Is it a key of the server or of the machine's costs? Those decide a case's conditions.
    pub fn is_setting(&self) -> bool {
        ["postgres.", "cpu.", "scale."].iter().any(|section| self.key.starts_with(section))
    }

    /// A reader would assume its plain value, so any other is always named.
    pub fn is_assumed_plain(&self) -> bool {
        self.is_setting() || self.key == "cache.misses"
    }

    pub fn is_table_size(&self) -> bool {
        self.key == "workload.rows"
    }

    /// As `--set` would name it for this case.
    pub fn key_in(&self, case: &Scenario) -> String {
        match (self.owner, case.joins.len()) {
            (Owner::TopLevel, _) | (_, 0) => self.key.into(),
            (Owner::LastScan, 1) => format!("join.{}", self.key),
            (Owner::LastScan, joins) => format!("join.{joins}.{}", self.key),
        }
    }

    pub fn applies_to(&self, case: &Scenario) -> bool {
        (self.read)(case).is_some()
    }

    /// The case's own value, which need not be one of the notches.
    pub fn value_in(&self, case: &Scenario) -> Option<Notch> {
        let value = (self.read)(case)?;
        Some(Notch {
            written: value.as_ref().map_or(Json::Null, Value::to_json),
            number: value.as_ref().and_then(number_of),
        })
    }

    /// The notch that the case has, or else the nearest.
    pub fn notch_of(&self, case: &Scenario) -> Option<usize> {
        let own = self.value_in(case)?;
        self.notches.iter().position(|notch| notch.written == own.written).or_else(|| {
            let own = own.number.filter(|_| self.is_ordered)?;
            let gaps = self.notches.iter().enumerate().filter_map(|(n, notch)| Some((n, (notch.number? - own).abs())));
            gaps.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(n, _)| n)
        })
    }

    /// The case with this key changed, and without the keys that have no meaning then.
    pub fn turn(&self, case: &Scenario, notch: usize) -> Scenario {
        let mut turned = case.clone();
        (self.write)(&mut turned, notch);
        if turned.statement.is_some() {
            return turned;
        }
        tidy(&mut turned);
        if case.clients.is_empty() || case.has_equal_clients() {
            let main = &turned.main;
            let mut copy = ScanSpec {
                scan: main.scan.clone(),
                consumer: main.consumer.clone(),
                ..ScanSpec::of(Entries::OfMainTable)
            };
            copy.workload.shape.direction = main.workload.shape.direction;
            // Long scans of one table would only trail each other.
            turned.clients.retain(|_| copy.consumer.queries.is_some());
            turned.clients.iter_mut().for_each(|client| client.query = copy.clone());
        }
        turned
    }
}

fn tidy(case: &mut Scenario) {
    // The time of one short query is mostly luck.
    let main = &mut case.main;
    let rows = main.consumer.limit.into_iter().chain(main.scan.entries).min();
    let is_short =
        case.joins.is_empty() && main.scan.kind == ScanKind::Index && rows.is_some_and(|rows| rows <= SHORT_QUERY);
    main.consumer.queries = is_short.then_some(SHORT_QUERIES);
    let heap = &main.workload.heap;
    let pages = main.scan.entries_in_range(heap.rows).min(heap.rows / heap.rows_per_page);
    if pages < PAGES_FOR_TWO_WORKERS || main.consumer.limit.is_some() {
        main.scan.parallel_workers = 0;
    }
    let is_direct = case.postgres.direct_io == Some(true);
    for spec in [&mut case.main].into_iter().chain(case.joins.iter_mut().map(|join| &mut join.inner)) {
        if spec.scan.kind != ScanKind::Index {
            spec.workload.shape.direction = Direction::Forward;
            spec.consumer.all_visible = None;
            spec.consumer.restore_every = None;
        }
        if spec.consumer.restore_every.is_none() {
            spec.consumer.restore_back = 1;
        }
        let fills_table = spec.layout().is_some() && spec.scan.entries >= Some(spec.workload.heap.rows);
        if spec.scan.kind == ScanKind::Sequential || fills_table {
            spec.scan.entries = None;
        }
        // The knobs say this in two keys.
        if spec.cache.heap == CacheState::Kernel {
            (spec.cache.heap, spec.cache.misses) = (CacheState::Cold, Misses::Kernel);
        }
        if spec.layout().is_some_and(|layout| layout.decides_cache()) {
            spec.cache.heap = CacheState::Cold;
        }
        if is_direct || spec.cache.heap == CacheState::Cached {
            spec.cache.misses = Misses::Device;
        }
        if is_direct && spec.cache.index == CacheState::Kernel {
            spec.cache.index = CacheState::Cold;
        }
    }
}
