//! The sections of a scenario, and the keys that belong to no other folder.

use crate::base::limits;
use crate::base::settings::{Kind, Setting, choice, same_word, settings};
use crate::engine::config::{Consumer, Cpu, DeviceSettings, KernelSettings, Postgres, Scale, ScanSettings, Visibility};
use crate::policy::Rules;
use crate::workload::layout::Heap;
use crate::workload::{CacheSettings, Shape};

/// The version of scenarios, profiles, policy files and suites.
pub const FORMAT: u64 = 1;

/// The sections that are lists of numbered entries.
pub const LISTS: [&str; 2] = ["client", "join"];

/// The keys that name SQL. Each has a flag of the same name.
pub const SQL_KEYS: [&str; 2] = ["statement", "setup"];

/// The `layout` of a workload that has a `path`.
pub const TRACE: &str = "trace";

/// The key of `[sweep]` that lists the keys that move together.
pub const TOGETHER: &str = "together";

settings! {
    pub struct TopKeys with defaults {
        /// The version of the format.
        format: u64 = "1", Kind::Count(1, FORMAT);
        /// The title of tables and plots. By default, the file's name.
        name: Option<String>;
        /// What the scenario is about.
        description: Option<String>;
        /// Decides the layout, the cached pages and the latencies.
        seed: u64 = "1", Kind::Count(0, u64::MAX);
        /// Runs of each point, each with its own seed derived from `seed`.
        repeats: u64 = "1", Kind::Count(1, limits::RUNS);
        /// A built-in machine or a profile file. It gives `[device]`, `[cpu]` and `[kernel]`.
        machine: String = "nvme";
        /// SQL that a whole server runs in place of the table and the query: a built-in statement, or on the command
        /// line a file.
        statement: Option<String>;
        /// A script for psql that makes the tables of a statement's file. Only the command line can name it.
        setup: Option<String>;
    }
}

settings! {
    pub struct TraceKeys {
        /// The trace file, or "-" for standard input.
        path: String;
        /// The table's size, for a sequential scan and the kernel's read-ahead. By default, its highest block + 1.
        heap_pages: Option<u64>, Kind::Count(1, u32::MAX as u64);
    }
}

settings! {
    pub struct PolicyKeys {
        /// What results call the policy. By default, its built-in name or its file's.
        name: Option<String>;
    }
}

settings! {
    pub struct ClientKeys {
        /// The number of such backends.
        count: u32 = "1", Kind::Count(0, limits::BACKENDS);
    }
}

settings! {
    pub struct JoinConsumerKeys {
        /// Makes the inner scan index-only, with this share of the heap pages all-visible.
        all_visible: Option<Visibility>;
    }
}

settings! {
    pub struct ProbeFileKeys {
        /// A file with a line for each outer row, in place of the other keys.
        path: String;
    }
}

settings! {
    pub struct MeasuredKeys {
        /// The policy that stands for what the server did.
        policy: String;
        /// The execution time of the statement, or of the scan that was captured from it.
        elapsed_ms: f64, Kind::Number(0.0, 1e12);
        /// The blocks that its scan read.
        blocks_read: Option<u64>, Kind::Count(0, limits::ROWS);
    }
}

choice! {
    pub enum PlotKind {
        Lines = "lines",
        HeatMap = "heat-map",
    }
}

settings! {
    pub struct PlotSettings with defaults {
        /// In place of the scenario's name.
        title: Option<String>;
        /// By default, lines for one axis and heat maps for more. Further axes become small multiples.
        kind: Option<PlotKind>;
        /// A heading of the table that `run` prints, or a metric. By default lines show the time and heat maps the speed-up.
        metric: Option<String>;
        /// The swept key along the bottom. By default, the one with the most values.
        x: Option<String>;
        /// The swept key up the side of a heat map.
        y: Option<String>;
        /// Force or forbid a logarithmic x axis. Values that rise from zero are spaced evenly instead.
        log_x: Option<bool>;
        /// Force or forbid a logarithmic y axis.
        log_y: Option<bool>;
        /// In pixels. A PNG has twice as many.
        width: u32 = "900", Kind::Count(500, 3000);
    }
}

/// The sections whose keys are always the same.
pub const SECTIONS: &[(&str, &[Setting])] = &[
    ("cache", CacheSettings::SETTINGS),
    ("postgres", Postgres::SETTINGS),
    ("device", DeviceSettings::SETTINGS),
    ("cpu", Cpu::SETTINGS),
    ("kernel", KernelSettings::SETTINGS),
    ("scale", Scale::SETTINGS),
    ("scan", ScanSettings::SETTINGS),
    ("consumer", Consumer::SETTINGS),
    ("plot", PlotSettings::SETTINGS),
];

pub const MACHINE_SECTIONS: [&str; 3] = ["device", "cpu", "kernel"];

/// Where a misplaced key belongs.
pub fn section_of(key: &str) -> Option<&'static str> {
    let others = [("workload", Heap::SETTINGS), ("workload", Shape::SETTINGS), ("policy", Rules::SETTINGS)];
    let mut sections = SECTIONS.iter().filter(|(name, _)| !["plot", "scale"].contains(name)).chain(&others);
    sections.find(|(_, settings)| settings.iter().any(|setting| setting.name == key)).map(|(name, _)| *name)
}

/// What to write in place of a word that people use for something that has another name here.
pub fn hint_for(key: &str) -> Option<&'static str> {
    let is_one_of = |words: &[&str]| words.iter().any(|word| same_word(word, key));
    if is_one_of(&["miss_rate", "miss_ratio", "miss_share", "miss_fraction"]) {
        Some("`cache.heap` is the share of the heap that is cached, so a miss rate of 10% is `cache.heap = 0.9`")
    } else if is_one_of(&["hit_rate", "hit_ratio", "hit_share", "hit_fraction"]) {
        Some("`cache.heap` is the share of the heap that is cached, as in `cache.heap = 0.9`")
    } else {
        None
    }
}

/// Before a `plot.metric`, this asks for the mean over the clients.
pub const CLIENT_METRIC: &str = "client.";
