//! The two files of a capture. Neither says anything about the connection.

use std::io::{self, Write};

use super::{Capture, Entry};
use crate::base::block_set::BlockSet;
use crate::base::units::{BLOCK_BYTES, Block, size_text};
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
        lines.push(format!("format = {format}\nname = {}", toml::Value::from(one_line(&self.index))));
        lines.push(
            "machine = \"nvme\"  # a guess; `prefetchsim list` has others, and `prefetchsim calibrate` makes your own"
                .into(),
        );
        lines.push(format!("\n[workload]\nlayout = \"trace\"\npath = \"{TRACE_FILE}\""));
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
        lines.push("misses = \"device\"  # the kernel's cache cannot be seen; use \"os\" if the table is in it".into());
        lines.push("\n[postgres]".into());
        let number = |name: &str| self.settings.get(name)?.parse::<u64>().ok();
        // Before version 18 there is no asynchronous I/O.
        lines.push(format!(
            "io_method = {}",
            toml::Value::from(self.settings.get("io_method").map_or("sync", String::as_str))
        ));
        for name in
            ["io_workers", "effective_io_concurrency", "io_combine_limit", "io_max_concurrency", "max_connections"]
        {
            lines.extend(number(name).map(|value| format!("{name} = {value}")));
        }
        lines.extend(
            number("shared_buffers").map(|pages| format!("shared_buffers = \"{}\"", size_text(pages * BLOCK_BYTES))),
        );
        lines.extend(self.settings.get("debug_io_direct").map(|what| format!("direct_io = {}", what.contains("data"))));
        if self.all_visible.is_some() {
            lines.push("\n[consumer]\n# all_visible = \"trace\"  # makes it an index-only scan".into());
        }
        lines.join("\n") + "\n"
    }
}
