//! Plots, as SVG and PNG. Each is a [`Figure`] of panels, which are drawn as plotters' charts.

mod agreement;
mod breakdown;
mod cases;
mod colour_key;
mod edges;
mod figure;
mod histogram;
mod loops;
mod palette;
mod panel;
mod region;
mod scale;
mod stability;
mod sweep;
mod text;
mod timeline;
mod trade_off;

pub use agreement::agreement;
pub use cases::cases_by_group;
pub use edges::edges;
pub use figure::Figure;
pub use region::region_curve;
pub use stability::stability_map;
pub use trade_off::trade_off;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::setting::setting;
use crate::base::error::Result;
use crate::scenario::UNNAMED;
use crate::store::outputs::Outputs;
use crate::store::seal::Content;
use crate::study::grid::Grid;
use crate::study::timelines::NamedTimeline;
use palette::Palette;

/// The files of the plot with this stem.
pub fn files(folder: &Path, stem: &str) -> [(PathBuf, Content); 2] {
    [(folder.join(format!("{stem}.svg")), Content::Svg), (folder.join(format!("{stem}.png")), Content::Png)]
}

/// The stems of all the plots that [`for_results`] can give for a sweep, or else for one point.
pub fn result_stems(is_sweep: bool) -> Vec<String> {
    let stem = |page: usize| if page == 1 { "sweep".into() } else { format!("sweep-{page}") };
    match is_sweep {
        true => (1..=sweep::MAX_PAGES).map(stem).collect(),
        false => ["breakdown", "histogram", "timeline"].map(String::from).into(),
    }
}

/// The plots that suit these results, each with its file's stem.
pub fn for_results(grid: &Grid, timelines: &[NamedTimeline]) -> Result<Vec<(String, Figure)>> {
    let settings = &grid.results.scenario.plot;
    // A scenario that is only its defaults has no name worth showing, so it is called by what varies.
    let varied = grid.axes.iter().map(|axis| axis.title()).collect::<Vec<_>>().join(" and ");
    let varied = if varied.is_empty() { grid.policies.join(", ") } else { format!("By {varied}") };
    let title = settings
        .title
        .as_deref()
        .or(Some(grid.results.scenario.name.as_str()).filter(|name| *name != UNNAMED))
        .unwrap_or(&varied);
    let subtitle = format!("Simulated: {}", setting(&grid.results.scenario));
    let blank = |what: &str| Figure::new(settings.width.into(), &format!("{title}: {what}"), &subtitle);
    let palette = Palette::new(&grid.policies);
    let figures = match grid.points.values().next() {
        _ if !grid.axes.is_empty() => sweep::pages(grid, settings, &palette, &blank),
        Some(cells) => {
            let in_order =
                grid.policies.iter().flat_map(|policy| timelines.iter().filter(move |named| named.policy == *policy));
            let rows: Vec<_> = in_order.collect();
            let mut figures = vec![
                breakdown::draw(blank("where the time goes"), &grid.policies, cells),
                histogram::draw(blank("the distance limit at each look-ahead"), &grid.policies, cells, &palette),
            ];
            figures.extend((!rows.is_empty()).then(|| timeline::draw(blank("along the scan"), &rows, &palette)));
            figures
        }
        None => Vec::new(),
    };
    Ok(result_stems(!grid.axes.is_empty()).into_iter().zip(figures).collect())
}

/// The look-ahead plot without a title, for a page that has its own headings. Of a whole server, the reads in flight
/// and the stalls stand in for it.
pub fn bare_look_ahead(timelines: &[NamedTimeline]) -> Figure {
    let (rows, mut figure): (Vec<_>, _) =
        (timelines.iter().filter(|named| named.client.is_none()).collect(), Figure::untitled(900.0));
    let mut policies: Vec<&str> = rows.iter().map(|named| named.policy.as_str()).collect();
    policies.dedup();
    let palette = Palette::new(&policies);
    if rows.iter().any(|named| named.timeline.is_of_server) {
        timeline::draw_rows(&mut figure, &rows, &palette);
    } else {
        timeline::draw_look_ahead(&mut figure, &rows, &palette, 150.0);
    }
    figure
}

pub fn save(folder: &Path, plots: &[(String, Figure)], outputs: Outputs) -> Result<()> {
    plots.par_iter().try_for_each(|(stem, figure)| {
        let [(svg, _), (png, _)] = files(folder, stem);
        outputs.write(&svg, Content::Svg, figure.svg()?)?;
        outputs.write(&png, Content::Png, figure.png()?)
    })
}
