//! The scenarios, machines and traces inside the binary, so that it needs no checkout.

use crate::base::error::Source;

/// A built-in TOML file.
pub struct Embedded {
    pub name: &'static str,
    pub text: &'static str,
}

/// A name may be followed by `+` and a file that is appended to its own.
macro_rules! embed {
    ($folder:literal: $($name:literal $(+ $part:literal)?),* $(,)?) => {
        &[$(Embedded { name: $name, text: concat!(embed!(@text $folder, $name), $(embed!(@text $folder, $part))?) }),*]
    };
    (@text $folder:literal, $name:literal) => {
        include_str!(concat!("../../scenarios/", $folder, $name, ".toml"))
    };
}

pub const SCENARIOS: &[Embedded] = embed!("":
    "orders",
    "accounts",
    "batch-queue",
    "hidden-wait",
    "stream-start",
    "stream-setup",
    "periodic",
    "periodic-vondra",
    "cold-start",
    "anti-join",
    "anti-join-both-sides",
    "nested-loop",
    "correlated",
    "miss-period",
    "misses",
    "depth",
    "neighbours",
);

pub const MACHINES: &[Embedded] = embed!("machines/":
    "nvme" + "typical-cpu",
    "sata-ssd" + "typical-cpu",
    "hdd" + "typical-cpu",
    "ebs-gp3" + "typical-cpu",
    "ebs-io2" + "typical-cpu",
    "azure-premium" + "typical-cpu",
    "page-server" + "typical-cpu",
    "ryzen-nvme",
    "ryzen-sata",
    "xeon",
    "reference-vm",
    "query-vm",
    "query-vm-slow",
    "second-vm",
    "freund",
    "geoghegan",
    "knizhnik",
    "vondra",
);

/// The stock machines' CPU costs are near the median of those that were fitted to these.
pub const FITTED_PROCESSORS: [&str; 3] = ["ryzen-nvme", "ryzen-sata", "xeon"];

/// The costs that they do not take over. The first three come of how those runs were made, and a stock device's latency
/// includes the others.
pub const NOT_STOCK_COSTS: [&str; 5] =
    ["per_query", "fresh_buffer", "map_buffer", "idle_device_submit", "device_wakeup"];

/// The cases of a design review: the usual ones, those for whole servers, those for one statement, and those that two
/// builds get beside the usual ones.
pub const SUITES: &[Embedded] = embed!("": "suite", "server-suite", "statement-suite", "stream-suite");

pub const STATEMENTS: &[Embedded] = embed!("": "statements");

pub const TRACES: &[(&str, &[u8])] = &[
    ("traces/orders.csv.gz", include_bytes!("../../scenarios/traces/orders.csv.gz")),
    ("traces/accounts.csv.gz", include_bytes!("../../scenarios/traces/accounts.csv.gz")),
];

impl Embedded {
    pub fn find(among: &'static [Self], name: &str) -> Option<&'static Self> {
        among.iter().find(|embedded| embedded.name.eq_ignore_ascii_case(name))
    }

    pub fn names(among: &[Self]) -> Vec<&'static str> {
        among.iter().map(|embedded| embedded.name).collect()
    }

    pub fn source(&self) -> Source {
        Source { name: format!("{} (built in)", self.name), text: self.text.into() }
    }

    pub fn description(&self) -> String {
        let table: toml::Table = self.text.parse().unwrap_or_default();
        table.get("description").and_then(toml::Value::as_str).unwrap_or_default().to_owned()
    }
}
