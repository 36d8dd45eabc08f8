//! The two files of a capture. Neither says anything about the connection.

use std::io::{self, Write};

use super::{Capture, Entry};
use crate::base::block_set::BlockSet;
use crate::base::units::{BLOCK_BYTES, Block, rounded, size_text};
use crate::import::plan::{KERNEL_READ_MS, ScanNode};
use crate::import::trace::{FORMAT, INNER_PAGES, SIGNATURE};

pub const TRACE_FILE: &str = "trace.csv";
pub const SCENARIO_FILE: &str = "scenario.toml";

type PageOf = fn(&Entry) -> Block;

impl Capture {
    fn cached_index(&self) -> Option<&BlockSet> {
        self.cached.as_ref().map(|[_, index]| index).filter(|_| self.inner_pages.is_some())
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

    pub fn scenario(&self, format: u64) -> String {
        let one_line = |text: &str| text.replace(char::is_control, " ");
        let mut lines: Vec<String> =
            self.lost.iter().map(|lost| format!("# Not captured: {}", one_line(lost))).collect();
        lines.push(format!("format = {format}\nname = {}", toml::Value::from(one_line(&self.name))));
        lines.push(
            "machine = \"nvme\"  # a guess; `prefetchsim list` has others, and `prefetchsim calibrate` makes your own"
                .into(),
        );
        lines.push(format!("\n[workload]\nlayout = \"trace\"\npath = \"{TRACE_FILE}\""));
        lines.push(format!("heap_pages = {}", self.heap_pages()));
        lines.extend(self.scan.as_ref().filter(|scan| scan.is_backward).map(|_| "direction = \"backward\"".into()));
        if let Some(items) = self.items_per_leaf.filter(|_| self.inner_pages.is_none()) {
            lines.push(format!("items_per_leaf = {items}  # estimated from the index's size"));
        }
        let state = |is_known: bool| if is_known { "trace" } else { "cold" };
        lines.push("\n[cache]  # \"trace\" is what shared buffers held; \"cold\" is an empty cache".into());
        lines.push(format!(
            "heap = \"{}\"\nindex = \"{}\"",
            state(self.cached.is_some()),
            state(self.cached_index().is_some())
        ));
        let per_read = self.analysis.as_ref().map(|run| run.read_ms.unwrap_or(run.elapsed_ms) / run.reads);
        lines.push(match per_read {
            Some(ms) if ms < KERNEL_READ_MS => {
                format!("misses = \"os\"  # inferred from the statement's {:.1} us for each read", 1e3 * ms)
            }
            _ => "misses = \"device\"  # the kernel's cache cannot be seen; use \"os\" if the table is in it".into(),
        });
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
        // Before version 18 there is no asynchronous I/O.
        let method = toml::Value::from(settings.get("io_method").map_or("sync", String::as_str));
        let mut lines = vec![format!("\n[postgres]\nio_method = {method}")];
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
            None => number("effective_io_concurrency").map(|value| format!("effective_io_concurrency = {value}")),
        });
        let combine_limit = ["io_combine_limit", "io_max_combine_limit"].into_iter().filter_map(number).min();
        lines.extend(combine_limit.map(|blocks| format!("io_combine_limit = {blocks}")));
        lines.extend(
            number("shared_buffers")
                .map(|pages| format!("shared_buffers = \"{}\"", size_text(pages as u64 * BLOCK_BYTES))),
        );
        lines.extend(settings.get("debug_io_direct").map(|what| format!("direct_io = {}", what.contains("data"))));
        lines
    }

    fn scan_lines(&self) -> Vec<String> {
        let Some(scan) = &self.scan else {
            let hint = "\n[consumer]\n# all_visible = \"trace\"  # makes it an index-only scan";
            return Vec::from_iter(self.all_visible.as_ref().map(|_| hint.into()));
        };
        let launched = self.analysis.as_ref().and_then(|run| run.parallel_workers);
        let workers = launched.unwrap_or(u64::MAX).min(scan.parallel_workers);
        let mut lines =
            vec![format!("\n[scan]\nkind = \"{}\"\nparallel_workers = {workers}\n\n[consumer]", scan.node.kind())];
        lines.extend(scan.limit.map(|rows| format!("limit = {rows}")));
        let basis = if self.analysis.is_some() { "measured" } else { "the planner's estimate" };
        lines.extend(self.passing_share.map(|share| format!("filter = {:e}  # {basis}", rounded(share, 3))));
        if scan.node == ScanNode::IndexOnly {
            lines.push(
                if self.all_visible.is_some() { "all_visible = \"trace\"" } else { "all_visible = 1.0  # a guess" }
                    .into(),
            );
        }
        let is_patched = self.server.settings.get("enable_indexscan_prefetch").is_some_and(|switch| switch == "on");
        let present = match (scan.node.walks_an_index(), self.server.version) {
            (true, _) if !is_patched => "off",
            (_, 190_000..) => "pg19",
            _ => "doubling",
        };
        if let Some(run) = &self.analysis {
            lines.push(format!(
                "\n[measured]\npolicy = \"{present}\"\nelapsed_ms = {}\nblocks_read = {}",
                run.elapsed_ms, run.reads
            ));
        }
        let policies = Some(present).filter(|present| *present != "pg19").into_iter().chain(["pg19"]);
        lines.extend(policies.map(|policy| format!("\n[[policy]]\nuse = \"{policy}\"")));
        lines
    }
}
