//! The two files of a capture. Neither says anything about the connection.

use std::io::{self, Write};

use super::{Capture, Entry};
use crate::base::block_set::BlockSet;
use crate::base::units::{BLOCK_BYTES, Block, Nanos, rounded, size_text};
use crate::policy::builtin::stream_of_version;
use crate::postgres::plan::{KERNEL_READ_MS, ScanNode};
use crate::workload::files::trace::{FORMAT, INNER_PAGES, SIGNATURE};

pub const TRACE_FILE: &str = "trace.csv";
pub const SCENARIO_FILE: &str = "scenario.toml";

type PageOf = fn(&Entry) -> Block;

impl Capture {
    fn cached_index(&self) -> Option<&BlockSet> {
        if self.inner_pages.is_some() { self.cached.as_ref().map(|[_, index]| index) } else { None }
    }

    pub fn write_trace(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{SIGNATURE} {FORMAT}")?;
        if let Some(pages) = &self.inner_pages {
            let state = |page: &Block| {
                if self.cached_index().is_some_and(|index| index.contains(*page)) { " cached" } else { " cold" }
            };
            writeln!(out, "{INNER_PAGES}{}", pages.iter().map(state).collect::<String>())?;
        }
        let flags: [(&str, Option<&BlockSet>, PageOf); 3] = [
            ("cached", self.cached.as_ref().map(|[heap, _]| heap), |entry| entry.block),
            ("all_visible", self.all_visible.as_ref(), |entry| entry.block),
            ("leaf_cached", self.cached_index(), |entry| entry.leaf.unwrap_or(0)),
        ];
        let flags: Vec<_> = flags.into_iter().filter_map(|(name, pages, page)| Some((name, pages?, page))).collect();
        let leaf = self.inner_pages.as_ref().map(|_| "leaf");
        writeln!(
            out,
            "{}",
            leaf.into_iter().chain(["block"]).chain(flags.iter().map(|(name, ..)| *name)).collect::<Vec<_>>().join(",")
        )?;
        for entry in &self.entries {
            entry.leaf.map_or(Ok(()), |leaf| write!(out, "{leaf},"))?;
            write!(out, "{}", entry.block)?;
            for (_, pages, page) in &flags {
                out.write_all(if pages.contains(page(entry)) { b",t" } else { b",f" })?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn present_policy(&self) -> &'static str {
        let is_patched = self.server.settings.get("enable_indexscan_prefetch").is_some_and(|switch| switch == "on");
        match self.server.version {
            _ if self.scan.as_ref().is_none_or(|scan| scan.node.walks_an_index()) && !is_patched => "off",
            version => stream_of_version(version / 10_000),
        }
    }

    fn is_direct(&self) -> Option<bool> {
        self.server.settings.get("debug_io_direct").map(|what| what.contains("data"))
    }

    /// The time for each read, if that shows that they came from the kernel's cache. Prefetched reads have short waits
    /// wherever they come from, so they show nothing.
    fn kernel_read_ms(&self) -> Option<f64> {
        if self.present_policy() != "off" || self.is_direct() == Some(true) {
            return None;
        }
        let run = self.analysis.as_ref()?;
        Some(run.read_ms.unwrap_or(run.elapsed_ms) / run.reads).filter(|ms| *ms < KERNEL_READ_MS)
    }

    /// The I/O time for each block, if the statement ran and may have read from a device.
    pub fn device_read_ms(&self) -> Option<f64> {
        let run = self.analysis.as_ref().filter(|run| run.reads > 0.0 && self.kernel_read_ms().is_none())?;
        Some(run.read_ms? / run.reads)
    }

    pub fn scenario(&self, latency: Option<Nanos>) -> String {
        let one_line = |text: &str| text.replace(char::is_control, " ");
        let mut lines: Vec<String> =
            self.lost.iter().map(|lost| format!("# Not captured: {}", one_line(lost))).collect();
        lines.extend(self.left_out.iter().map(|what| format!("# Left out: {}", one_line(what))));
        lines.push(format!(
            "format = {}\nname = {}",
            crate::scenario::keys::FORMAT,
            toml::Value::from(one_line(&self.name))
        ));
        lines.push(
            "machine = \"nvme\"  # a guess; `prefetchsim list` has others, and `prefetchsim calibrate` makes your own"
                .into(),
        );
        lines.push(format!("\n[workload]\nlayout = \"trace\"\npath = \"{TRACE_FILE}\""));
        lines.push(format!("heap_pages = {}", self.heap_pages()));
        lines.extend(self.scan.as_ref().filter(|scan| scan.is_backward).map(|_| "direction = \"backward\"".into()));
        if let Some(items) = self.items_per_leaf
            && self.inner_pages.is_none()
        {
            lines.push(format!("items_per_leaf = {items}  # estimated from the index's size"));
        }
        let state = |is_known: bool| if is_known { "trace" } else { "cold" };
        lines.push("\n[cache]  # \"trace\" is what shared buffers held; \"cold\" is an empty cache".into());
        lines.push(format!(
            "heap = \"{}\"\nindex = \"{}\"",
            state(self.cached.is_some()),
            if self.has_btree { state(self.cached_index().is_some()) } else { "cached" }
        ));
        lines.push(match self.kernel_read_ms() {
            Some(ms) => format!("misses = \"os\"  # inferred from the statement's {:.1} us for each read", 1e3 * ms),
            None => "misses = \"device\"  # the kernel's cache cannot be seen; use \"os\" if the table is in it".into(),
        });
        lines.extend(
            latency.map(|latency| format!("\n[device]\nlatency = \"{latency}\"  # fitted to the scan's I/O time")),
        );
        lines.extend(self.server_lines());
        lines.extend(self.scan_lines());
        lines.join("\n") + "\n"
    }

    /// The table may have grown since its size was asked.
    fn heap_pages(&self) -> u64 {
        let listed = self.entries.iter().map(|entry| u64::from(entry.block) + 1).max().unwrap_or(1);
        let is_cut_short =
            self.scan.as_ref().is_some_and(|scan| scan.node == ScanNode::Sequential && scan.limit.is_some());
        if is_cut_short { listed } else { listed.max(self.server.table.pages) }
    }

    fn server_lines(&self) -> Vec<String> {
        let settings = &self.server.settings;
        let number = |name: &str| settings.get(name)?.parse::<i64>().ok();
        let version = self.server.version / 10_000;
        // The patch needs an upgrade, which brings its own defaults. A scan without a stream is the same on any version.
        let mut lines = vec![match settings.get("io_method") {
            Some(method) => format!("\n[postgres]\nio_method = {}", toml::Value::from(method.as_str())),
            None if self.present_policy() == "off" => {
                format!("\n[postgres]\nversion = 19  # for the patch; the server is {version}")
            }
            None => {
                format!("\n[sweep]\n\"postgres.version\" = [{version}, 19]  # the server, and an upgrade\n\n[postgres]")
            }
        }];
        let is_old_default = |concurrency: &i64| version < 18 && *concurrency == 1;
        let plain = [
            "io_workers",
            "io_min_workers",
            "io_max_workers",
            "io_worker_launch_interval",
            "io_worker_idle_timeout",
            "io_max_concurrency",
            "max_connections",
        ];
        lines.extend(plain.iter().filter_map(|name| Some(format!("{name} = {}", number(name)?))));
        lines.extend(match self.server.table.io_concurrency {
            Some(value) => Some(format!("effective_io_concurrency = {value}  # the tablespace's")),
            None => number("effective_io_concurrency")
                .filter(|value| !is_old_default(value))
                .map(|value| format!("effective_io_concurrency = {value}")),
        });
        let combine_limit = ["io_combine_limit", "io_max_combine_limit"].into_iter().filter_map(number).min();
        lines.extend(combine_limit.map(|blocks| format!("io_combine_limit = {blocks}")));
        lines.extend(
            number("shared_buffers")
                .map(|pages| format!("shared_buffers = \"{}\"", size_text(pages as u64 * BLOCK_BYTES))),
        );
        lines.extend(self.is_direct().map(|is_direct| format!("direct_io = {is_direct}")));
        lines
    }

    fn scan_lines(&self) -> Vec<String> {
        let Some(scan) = &self.scan else {
            let hint = "\n[consumer]\n# all_visible = \"trace\"  # makes it an index-only scan";
            return Vec::from_iter(self.all_visible.as_ref().map(|_| hint.into()));
        };
        let mut lines = vec![format!(
            "\n[scan]\nkind = \"{}\"\nparallel_workers = {}",
            scan.node.kind().word(),
            scan.parallel_workers
        )];
        let entries = self.loop_entries.map(|mean| mean.round().clamp(1.0, self.entries.len() as f64));
        lines.extend(entries.map(|entries| format!("entries = {entries}")));
        lines.push("\n[consumer]".into());
        if let Some((mean, entries)) = self.loop_entries.zip(entries)
            && scan.loops > 1.0
            && scan.parallel_workers == 0
        {
            // Each simulated loop has a whole number of entries, so their count is adjusted to keep the total.
            let rescans = if scan.limit.is_some() { scan.loops } else { (scan.loops * mean / entries).ceil() };
            lines.push(format!("rescans = {}  # for the plan's {} loops", rescans.clamp(1.0, 1e8), scan.loops));
        }
        lines.extend(scan.limit.map(|rows| format!("limit = {rows}")));
        let basis = if self.analysis.is_some() { "measured" } else { "the planner's estimate" };
        lines.extend(self.passing_share.map(|share| format!("filter = {:e}  # {basis}", rounded(share, 3))));
        if scan.node == ScanNode::IndexOnly {
            lines.push(
                if self.all_visible.is_some() { "all_visible = \"trace\"" } else { "all_visible = 1.0  # a guess" }
                    .into(),
            );
        }
        let present = self.present_policy();
        if let Some(run) = &self.analysis {
            let scope = if run.is_whole_statement { "" } else { "  # without what was left out" };
            lines.push(format!(
                "\n[measured]\npolicy = \"{present}\"\nelapsed_ms = {:.3}{scope}\nblocks_read = {}",
                run.elapsed_ms, run.reads
            ));
        }
        let policies = Some(present).filter(|present| *present != "pg19").into_iter().chain(["pg19"]);
        lines.extend(policies.map(|policy| format!("\n[[policy]]\nuse = \"{policy}\"")));
        lines
    }
}
