use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Verdict;
use super::console::{self, Format};
use crate::base::error::{Result, printable};
use crate::base::input::text;
use crate::base::limits;
use crate::engine::replay::{Recording, replay};
use crate::postgres::recordings;
use crate::report::page::{Page, TextTable};
use crate::scenario::Loader;

/// Check the simulated read stream against recordings of a real one
#[derive(Args)]
#[command(after_help = "Example:\n  prefetchsim replay tests/data/conformance/pg18.jsonl")]
pub struct Replay {
    /// Cases, one JSON object a line
    #[arg(value_name = "CASES.jsonl")]
    cases: PathBuf,
    /// How results are printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Replay {
    pub fn execute(self, loader: &Loader) -> Result<Verdict> {
        let cases = recordings::parse(&text::read(&self.cases, limits::DATA_BYTES)?)?;
        let (mut table, mut objects) =
            (TextTable::new(["case", "check", "reads", "blocks read", "hits"], 2), Vec::new());
        let (mut checked, mut failed) = (0, 0);
        for case in &cases {
            for field in &case.unused {
                loader.warn(format!("{}: the field `{field}` is not known, and has no effect", self.cases.display()));
            }
            let (name, found) = (printable(&case.name), replay(&case.list)?);
            let matches = case.expect.as_ref().map(|expected| *expected == found);
            if let Some(difference) = case.expect.as_ref().and_then(|expected| first_difference(&found, expected)) {
                console::remark(format!("{name}: {difference}"));
                failed += 1;
            }
            checked += usize::from(matches.is_some());
            let check = matches.map_or("-", |matches| if matches { "ok" } else { "DIFFERS" });
            table.rows.push(
                [name, check.into()]
                    .into_iter()
                    .chain([found.reads, found.blocks_read, found.hits].map(|n| n.to_string()))
                    .collect(),
            );
            let Recording { distance, requested, reads, blocks_read, hits } = found;
            objects.push(json!({
                "name": case.name, "matches": matches, "reads": reads, "blocks_read": blocks_read, "hits": hits,
                "distance": distance, "requested": requested,
            }));
        }
        let page = || {
            let mut page = Page::default();
            page.table(table);
            page.paragraph(format!("{} of {checked} recorded cases match exactly.", checked - failed));
            page
        };
        self.format.print(page, || json!({ "cases": objects }))?;
        Ok(if failed == 0 { Verdict::Passed } else { Verdict::Failed })
    }
}

fn first_difference(found: &Recording, expected: &Recording) -> Option<String> {
    fn in_list<T: PartialEq + ToString>(name: &str, found: &[T], expected: &[T]) -> Option<String> {
        let call = (0..found.len().max(expected.len())).find(|call| found.get(*call) != expected.get(*call))?;
        let [found, expected] = [found, expected].map(|list| list.get(call).map_or("nothing".into(), T::to_string));
        Some(format!("{name}[{call}] is {found}, but the server had {expected}"))
    }
    let totals = [
        ("reads", found.reads, expected.reads),
        ("blocks_read", found.blocks_read, expected.blocks_read),
        ("hits", found.hits, expected.hits),
    ];
    let in_totals = totals.iter().find(|(_, found, expected)| found != expected);
    in_list("distance", &found.distance, &expected.distance)
        .or_else(|| in_list("requested", &found.requested, &expected.requested))
        .or(in_totals.map(|(name, found, expected)| format!("{name} is {found}, but the server had {expected}")))
}
