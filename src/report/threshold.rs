//! Stability thresholds, as a table with its explanation.

use super::page::{Page, TextTable};
use crate::base::format::or_none;
use crate::study::threshold::Threshold;

pub fn page(thresholds: &[Threshold], max_pinned: u64) -> Page {
    let mut page = Page::default();
    page.paragraph(format!(
        "With one miss in every `period` blocks, the least head start that keeps look-ahead above 1 block (its cap is {max_pinned}):"
    ));
    let mut table = TextTable::new(["policy", "period", "cold prefix", "start distance", "by arithmetic"], 1);
    for found in thresholds {
        let arithmetic = found.arithmetic_distance.map_or("-".into(), |distance| distance.to_string());
        let prefix = or_none(found.min_cold_prefix);
        let start = if found.is_build { "-".into() } else { or_none(found.min_start_distance) };
        table.rows.push(vec![found.policy.clone(), found.period.to_string(), prefix, start, arithmetic]);
    }
    page.table(table);
    if thresholds.iter().any(|found| found.is_build) {
        page.paragraph("A built PostgreSQL keeps its distance private, so only a cold prefix can be tried on it.");
    }
    page.paragraph(
        "A cold prefix is a number of misses in a row at the start of the scan, and a start distance replaces the \
         usual 1. `none` means that no head start is enough. \"By arithmetic\" is the start distance that the rule \
         alone would need. The real stream needs more, because it counts a hit when it first looks at the block, and \
         a miss only when the scan reaches it.",
    );
    page
}
