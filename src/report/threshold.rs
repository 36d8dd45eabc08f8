//! Stability thresholds, as a table with its explanation.

use super::page::{Page, Table};
use crate::base::words::or_none;
use crate::study::threshold::Threshold;

pub fn page(thresholds: &[Threshold], max_pinned: u64) -> Page {
    let mut page = Page::default();
    page.paragraph(format!(
        "With one miss in every `period` blocks, the least that keeps look-ahead above 1 block (its cap is {max_pinned}):"
    ));
    let mut table = Table::new(["policy", "period", "cold prefix", "start distance", "by arithmetic"], 1);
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
        "\"By arithmetic\" applies the rule alone, as Tomas Vondra's mail does: a read, then a period's hits. For \
         doubling at period 100, 99 holds (99, 198, 99) and 98 sinks.",
    );
    page.paragraph(
        "Under version 18's rules the real stream needs more. It decays at the far end of its window, when a cached \
         block is started, but grows at the near end, when the consumer reaches a read. Before the first doubling it \
         has paid for the hits up to the miss and for a window of hits beyond it, so it must start at about three \
         times the arithmetic figure. The cap also cuts each doubling short: once a period's hits exceed half of it, \
         nothing holds. A cold prefix doubles the distance for each miss with no hits between, so a few misses can do \
         what no starting distance under the cap does.",
    );
    page
}
