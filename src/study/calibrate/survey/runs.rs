//! The fixed set of tables and short runs, in the files of recorded timings.

use std::fmt::Write;

use crate::base::error::Result;
use crate::base::random::Seed;
use crate::engine::config::IoMethod;
use crate::native::Install;
use crate::scenario::{Loader, ScanSpec, Scenario};
use crate::study::workloads;
use crate::workload::layout::{Cyclic, Layout, Runs, Shuffle};

pub const HEADER: &str = "table,scan,direction,entries,limit,heap,index,io_method,direct_io,io_workers,\
    effective_io_concurrency,io_combine_limit,prefetch,version,join,probes,outer,outer_limit,outer_heap";

/// The outer side of every join. It is cached, so that the inner side decides the time.
const OUTER: &str = "ordered";
const OUTER_ROWS: u64 = 150;
/// Each set of probes, with the entries that match an outer row and those that it takes.
const LOOPS: [(&str, u64, u64); 2] = [("top-5", 40, 5), ("ranges", 12, 12)];

pub struct SurveyTable {
    pub name: &'static str,
    /// Its runs are kept from the fit, to show how well that predicts.
    pub is_left_out: bool,
    rows: u64,
    workload: ScanSpec,
}

pub fn tables() -> [SurveyTable; 5] {
    let table = |name, is_left_out, layout, rows, rows_per_page| SurveyTable {
        name,
        is_left_out,
        rows,
        workload: ScanSpec::generated(layout, rows, rows_per_page),
    };
    [
        table(OUTER, false, Layout::Sequential, 40_000, 20),
        table("random", false, Layout::Random, 8000, 4),
        table("scattered", false, Layout::Shuffle(Shuffle::nearly_ordered(150.0)), 32_000, 16),
        table("runs", true, Layout::Runs(Runs { run_pages: 5 }), 24_000, 10),
        table("passes", true, Layout::Cyclic(Cyclic { cycles: 600 }), 18_000, 12),
    ]
}

impl SurveyTable {
    /// The paths of its trace and of its probes.
    pub fn paths(&self) -> Vec<String> {
        let probes = LOOPS.map(|(name, ..)| format!("probes/{}-{name}.csv", self.name));
        [format!("traces/{}.csv", self.name)].into_iter().chain(probes).collect()
    }

    /// The texts for those paths.
    pub fn texts(&self, loader: &Loader) -> Result<Vec<String>> {
        let point = Scenario::of(self.workload.clone()).point(loader)?;
        let (index, mut steps) = (workloads::build(&point, 0).main.index, Vec::new());
        index.steps(0..index.rows, &mut steps);
        let mut trace = String::from("block\n");
        for step in steps {
            trace += &format!("{}\n", step.block).repeat(step.entries as usize);
        }
        let probes = LOOPS.map(|(name, entries, taken)| {
            let mut text = String::from("first,entries,taken\n");
            for row in 0..OUTER_ROWS {
                let _ = writeln!(text, "{},{entries},{taken}", Seed(1).named(name).below(row, self.rows - entries));
            }
            text
        });
        Ok([trace].into_iter().chain(probes).collect())
    }

    /// Its rows under [`HEADER`]. Those that need the same tables are neighbours.
    pub fn runs(&self, server: &Install, methods: &[IoMethod]) -> Vec<String> {
        let buffered = methods.iter().map(|method| (*method, false));
        let direct = methods.iter().filter(|method| **method != IoMethod::Sync).map(|method| (*method, true));
        let scans = buffered.chain(direct).flat_map(|(method, is_direct)| self.scans(server, method, is_direct));
        // A scan of the outer table itself would find it cached.
        let joined = if self.name == OUTER { &[] } else { methods };
        let joins = joined.iter().flat_map(|method| joins(server, *method));
        scans.chain(joins).map(|run| run.row(self, server)).collect()
    }

    fn scans(&self, server: &Install, method: IoMethod, is_direct: bool) -> Vec<Run> {
        let plain = Run { method, is_direct, ..Run::PLAIN };
        let index = Run { prefetches: true, ..plain };
        let bitmap = Run { scan: "bitmap", entries: Some(self.rows / 12), ..index };
        let sequential = Run { scan: "sequential", ..index };
        let mut runs = vec![index, bitmap, sequential];
        if is_direct {
            runs.extend(
                [index, bitmap].into_iter().flat_map(|run| [2, 32].map(|concurrency| Run { concurrency, ..run })),
            );
        } else {
            runs.extend([index, bitmap, sequential].map(|run| Run { heap: "os", ..run }));
            runs.push(Run { direction: "backward", ..index });
        }
        // Without a stream, or without reads, the method makes no difference.
        if method == IoMethod::Worker {
            runs.push(plain);
            if !is_direct {
                runs.extend([Run { heap: "os", ..plain }, Run { direction: "backward", ..plain }]);
                runs.extend([plain, index, bitmap, sequential].map(|run| Run { heap: "cached", ..run }));
                runs.push(Run { heap: "cached", limit: Some(1000), ..plain });
            }
        }
        runs.retain(|run| run.scan != "index" || !run.prefetches || server.has_index_prefetching);
        runs
    }
}

/// Short loops wait for nearly every read, so they show what a hand-off costs.
fn joins(server: &Install, method: IoMethod) -> Vec<Run> {
    let mut runs = Vec::new();
    for (probes, ..) in LOOPS {
        for heap in ["cold", "os"] {
            let plain = Run { method, heap, probes: Some(probes), ..Run::PLAIN };
            let scan = if server.has_index_prefetching { "index" } else { "bitmap" };
            runs.push(Run { scan, prefetches: true, ..plain });
            runs.extend((method == IoMethod::Worker).then_some(plain));
        }
    }
    runs
}

#[derive(Clone, Copy)]
struct Run {
    scan: &'static str,
    direction: &'static str,
    entries: Option<u64>,
    limit: Option<u64>,
    heap: &'static str,
    method: IoMethod,
    is_direct: bool,
    concurrency: u32,
    prefetches: bool,
    probes: Option<&'static str>,
}

impl Run {
    const PLAIN: Self = Self {
        scan: "index",
        direction: "forward",
        entries: None,
        limit: None,
        heap: "cold",
        method: IoMethod::Worker,
        is_direct: false,
        concurrency: 16,
        prefetches: false,
        probes: None,
    };

    fn row(&self, table: &SurveyTable, server: &Install) -> String {
        let (Self { scan, direction, heap, concurrency, .. }, name) = (self, table.name);
        let [entries, limit] =
            [self.entries, self.limit].map(|count| count.map_or(String::new(), |count| count.to_string()));
        let [direct_io, prefetch] = [self.is_direct, self.prefetches].map(|is_on| if is_on { "on" } else { "off" });
        let join = self
            .probes
            .map_or(",,,,".into(), |probes| format!("nested-loop,{name}-{probes},{OUTER},{OUTER_ROWS},cached"));
        // An empty version is that of the patched server.
        let version = if server.has_index_prefetching {
            ""
        } else if server.has_worker_pool {
            "19"
        } else {
            "18"
        };
        let method = self.method.word();
        format!(
            "{name},{scan},{direction},{entries},{limit},{heap},cached,{method},{direct_io},3,{concurrency},16,{prefetch},{version},{join}"
        )
    }
}
