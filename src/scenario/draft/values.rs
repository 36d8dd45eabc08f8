//! The values that a draft's keys can be given, and how a scenario spells each.

use serde_json::{Value as Json, json};

use crate::base::settings::{ToValue, Value};
use crate::base::units::Nanos;
use crate::engine::config::{Latency, Visibility};
use crate::workload::cache::{CacheState, KernelShare};
use crate::workload::distribution::{Distribution, Weighted};

/// A value for a key of type `T`.
pub trait Written<T> {
    fn written(self) -> Json;
}

impl<T: ToValue> Written<T> for T {
    fn written(self) -> Json {
        self.to_value().map_or(Json::Null, |value| value.to_json())
    }
}

impl<T: ToValue> Written<Option<T>> for T {
    fn written(self) -> Json {
        Written::<T>::written(self)
    }
}

/// A value for any key, in the words of a user or a server, or with a unit that its type lacks.
pub struct Verbatim(pub Json);

impl<T> Written<T> for Verbatim {
    fn written(self) -> Json {
        self.0
    }
}

impl Verbatim {
    pub fn size(bytes: u64) -> Self {
        Self(Value::Size(bytes).to_json())
    }
}

macro_rules! written {
    ($value:ty as $($key:ty),+ => $spell:expr) => {$(
        impl Written<$key> for $value {
            fn written(self) -> Json {
                let spell: fn(Self) -> Json = $spell;
                spell(self)
            }
        }
    )+};
}

written!(&str as String, Option<String> => |text| text.into());
written!(Nanos as Latency => |latency| latency.to_string().into());
written!(f64 as Option<Visibility> => |share| share.into());
written!(f64 as KernelShare => |share| if share == 1.0 { "os".into() } else { share.into() });
written!(Cached as CacheState => Cached::spelling);
written!(Distribution as Distribution, Option<Distribution> => spell_distribution);

fn spell_distribution(distribution: Distribution) -> Json {
    let item = |Weighted { count, weight }| json!({ "count": count, "weight": weight });
    match distribution {
        Distribution::Uniform { min, max } if min == max => min.into(),
        Distribution::Uniform { min, max } => json!({ "distribution": "uniform", "min": min, "max": max }),
        Distribution::Geometric { mean } => json!({ "distribution": "geometric", "mean": mean }),
        Distribution::Weighted(items) => items.into_iter().map(item).collect(),
    }
}

/// What is cached of a heap or an index when a run begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Cached {
    Nothing,
    InKernel,
    All,
    Share(f64),
    AllButOneIn(u64),
    Bursts {
        hits: u64,
        misses: u64,
    },
    /// Hits grow ever likelier over this many pages.
    WarmUp(u64),
    /// This many pages are cold, and a long stretch after them is cached.
    AllButFirst(u64),
}

/// More pages than the hunt's scans read, so that the phases do not begin again.
const LONG_STRETCH: u64 = 100_000;

impl Cached {
    fn spelling(self) -> Json {
        match self {
            Self::Nothing => "cold".into(),
            Self::InKernel => "os".into(),
            Self::All => "cached".into(),
            Self::Share(share) => share.into(),
            Self::AllButOneIn(period) => json!({ "pattern": "periodic", "period": period }),
            Self::Bursts { hits, misses } => json!({ "pattern": "bursts", "hits": hits, "misses": misses }),
            Self::WarmUp(pages) => json!({ "pattern": "warm-up", "pages": pages, "fraction": 1.0 }),
            Self::AllButFirst(pages) => {
                json!([{ "pages": pages, "heap": "cold" }, { "pages": LONG_STRETCH, "heap": "cached" }])
            }
        }
    }
}

/// A generated layout, with the keys of its own that studies vary.
#[derive(Clone, Copy)]
pub enum Layout {
    Sequential,
    Random,
    MissPattern {
        period: u64,
        cold_prefix: u64,
    },
    Runs {
        run_pages: u64,
    },
    Cyclic {
        cycles: u64,
    },
    Periodic {
        jump: u64,
    },
    Shuffle {
        row_scatter: f64,
    },
    /// A shuffle of unique keys, in which only the rows are displaced.
    NearlyOrdered {
        row_scatter: f64,
    },
    Zipf,
}

impl Layout {
    pub(super) fn keys(self) -> Json {
        match self {
            Self::Sequential => json!({ "layout": "sequential" }),
            Self::Random => json!({ "layout": "random" }),
            Self::MissPattern { period, cold_prefix } => {
                json!({ "layout": "miss-pattern", "period": period, "cold_prefix": cold_prefix })
            }
            Self::Runs { run_pages } => json!({ "layout": "runs", "run_pages": run_pages }),
            Self::Cyclic { cycles } => json!({ "layout": "cyclic", "cycles": cycles }),
            Self::Periodic { jump } => json!({ "layout": "periodic", "jump": jump }),
            Self::Shuffle { row_scatter } => json!({ "layout": "shuffle", "row_scatter": row_scatter }),
            Self::NearlyOrdered { row_scatter } => {
                json!({ "layout": "shuffle", "copies": 1, "key_scatter": 0, "row_scatter": row_scatter })
            }
            Self::Zipf => json!({ "layout": "zipf" }),
        }
    }
}
