//! Why a scan waited for its heap, in a sentence or two.

use super::parts::each;
use crate::base::format::{count, percent, plural};
use crate::postgres::plan::{KERNEL_READ_MS, Node, ScanNode, Statement};
use crate::study::causes::Cause;
use crate::study::diagnose::account::SHORT_LOOP;
use crate::study::diagnose::model::Model;
use crate::study::diagnose::server::Server;

/// The heap reads of a scan, or of the like scans of several partitions.
pub struct HeapReads<'a> {
    pub scan: &'a Node,
    pub blocks: f64,
    pub ms: f64,
    pub models: &'a [Model],
}

impl HeapReads<'_> {
    pub fn cause(&self, statement: &Statement, server: &Server) -> String {
        let (scan, blocks) = (self.scan, plural(self.blocks as u64, "heap block"));
        let each = each(statement, scan, self.blocks, self.ms);
        let block_ms = self.ms * scan.team / self.blocks;
        let is_quick = block_ms < KERNEL_READ_MS;
        match server.looks_ahead(scan) {
            _ if self.ms == 0.0 => format!("It read {blocks}."),
            true if is_quick => {
                let why = match scan.stream.and_then(|stream| stream.size) {
                    Some(size @ ..4.0) if server.postgres.direct_io || self.has_seldom_waited() => {
                        format!("look-ahead hid most of their time, though a read had only {size} blocks")
                    }
                    _ if server.postgres.direct_io => "look-ahead hid most of their time".into(),
                    _ => "look-ahead hid most of their time, or the kernel's cache had them".into(),
                };
                format!("It read {blocks}{each}. The waits were short because {why}.")
            }
            true => format!(
                "It waited for {blocks} in spite of look-ahead{each}.{}{}",
                self.waits(),
                self.cap(server).unwrap_or_else(|| self.limit(server))
            ),
            false if is_quick && !server.postgres.direct_io => {
                format!("It read {blocks}{each}, so they came from the kernel's cache or its read-ahead.")
            }
            false if scan.scan == Some(ScanNode::Sequential) => format!(
                "It read {blocks}{each}. Before version 18 it has no reads under way but the kernel's read-ahead."
            ),
            false if scan.is_rescanned() && scan.visited_rows() < SHORT_LOOP * scan.loops => format!(
                "It read {blocks} one at a time{each}. Its {} loops take too few rows for any look-ahead.",
                count(scan.loops)
            ),
            false if server.may_prefetch(scan) => {
                format!("It read {blocks}{each}. Unless the server has the patch, they came one at a time.")
            }
            false => format!("It read {blocks} one at a time{each}. Look-ahead could overlap them."),
        }
    }

    fn has_seldom_waited(&self) -> bool {
        self.scan.stream.is_some_and(|stream| stream.waits.is_some_and(|waits| waits < 0.5 * stream.reads))
    }

    fn waits(&self) -> String {
        let Some((waits, reads)) = self.scan.stream.and_then(|stream| Some((stream.waits?, stream.reads))) else {
            return String::new();
        };
        format!(" It waited for {} of {} ({}).", count(waits), plural(reads as u64, "read"), percent(waits / reads))
    }

    /// A plan with EXPLAIN (IO) shows when the stream ran at its cap.
    fn cap(&self, server: &Server) -> Option<String> {
        let (open_reads, concurrency) = (self.scan.stream?.open_reads, server.postgres.effective_io_concurrency);
        server.is_at_cap(self.scan).then(|| {
            format!(" The stream was at its cap, with {open_reads} reads in progress under effective_io_concurrency = {concurrency}.")
        })
    }

    /// The limit that has most of the models' weight.
    fn limit(&self, server: &Server) -> String {
        // The models need not agree on whether the distance had collapsed, so both cases get one name.
        let limit =
            |model: &Model| match Cause::ranked(&model.metrics).into_iter().find(|cause| *cause != Cause::Cpu)? {
                Cause::Distance => Some("how far the stream looked ahead"),
                Cause::Synchronous if server.version < 18 => Some("effective_io_concurrency"),
                cause => Some(cause.name(&model.metrics)),
            };
        let weight_of =
            |name| self.models.iter().filter(|model| limit(model) == Some(name)).map(|model| model.weight).sum::<f64>();
        let likeliest = self.models.iter().filter_map(limit).max_by(|a, b| weight_of(*a).total_cmp(&weight_of(*b)));
        likeliest.map_or(String::new(), |name| format!(" The limit was probably {name}."))
    }
}
