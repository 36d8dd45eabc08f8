//! Plots, as SVG and PNG. Each is built as a [`Figure`] of plain shapes, which plotters then draws.

mod agreement;
mod breakdown;
mod cases;
mod figure;
mod histogram;
mod palette;
mod panel;
mod scale;
mod stability;
mod sweep;
mod timeline;
mod trade_off;

pub use agreement::agreement;
pub use cases::cases_by_group;
pub use figure::Figure;
pub use stability::stability_map;
pub use trade_off::trade_off;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::comparison;
use crate::base::error::Result;
use crate::scenario::UNNAMED;
use crate::store::files;
use crate::study::grid::Grid;
use crate::study::sweep::NamedTimeline;
use palette::Palette;

/// The files of the plot with this stem.
pub fn files(folder: &Path, stem: &str) -> [PathBuf; 2] {
    ["svg", "png"].map(|extension| folder.join(format!("{stem}.{extension}")))
}

/// The plots that suit these results, each with its file's stem.
pub fn for_results(grid: &Grid, timelines: &[NamedTimeline]) -> Vec<(String, Figure)> {
    let settings = &grid.results.scenario["plot"];
    // A scenario that is only its defaults has no name worth showing, so it is called by what varies.
    let varied = grid.axes.iter().map(|axis| axis.title()).collect::<Vec<_>>().join(" and ");
    let varied = if varied.is_empty() { grid.policies.join(", ") } else { format!("By {varied}") };
    let title =
        settings["title"].as_str().or(Some(grid.results.name()).filter(|name| *name != UNNAMED)).unwrap_or(&varied);
    let width = settings["width"].as_f64().unwrap_or(900.0).clamp(500.0, 3000.0);
    let subtitle = format!("Simulated: {}", comparison::setting(grid.results));
    let blank = |what: &str| Figure::new(width, &format!("{title}: {what}"), &subtitle);
    let palette = Palette::new(&grid.policies);
    if !grid.axes.is_empty() {
        let stem = |page: usize| if page == 0 { "sweep".into() } else { format!("sweep-{}", page + 1) };
        return sweep::pages(grid, &palette, &blank)
            .into_iter()
            .enumerate()
            .map(|(page, figure)| (stem(page), figure))
            .collect();
    }
    let Some(cells) = grid.points.values().next() else { return Vec::new() };
    let mut plots = vec![
        ("breakdown".into(), breakdown::draw(blank("where the time goes"), &grid.policies, cells)),
        (
            "histogram".into(),
            histogram::draw(blank("the distance at each look-ahead"), &grid.policies, cells, &palette),
        ),
    ];
    let in_order =
        grid.policies.iter().flat_map(|policy| timelines.iter().filter(move |named| named.policy == *policy));
    let rows: Vec<_> = in_order.collect();
    if !rows.is_empty() {
        plots.push(("timeline".into(), timeline::draw(blank("along the scan"), &rows, &palette)));
    }
    plots
}

/// For a page that has its own headings.
pub fn bare_look_ahead(timelines: &[NamedTimeline]) -> Figure {
    let (rows, mut figure): (Vec<_>, _) =
        (timelines.iter().filter(|named| named.client.is_none()).collect(), Figure::untitled(900.0));
    let palette = Palette::new(&rows.iter().map(|named| named.policy.as_str()).collect::<Vec<_>>());
    timeline::draw_look_ahead(&mut figure, &rows, &palette, 150.0);
    figure
}

/// Is this one of the files that [`for_results`] leads to?
pub fn is_result_plot(file: &str) -> bool {
    let stem = file.strip_suffix(".svg").or(file.strip_suffix(".png")).unwrap_or_default();
    ["breakdown", "histogram", "timeline", "sweep"].contains(&stem)
        || stem.strip_prefix("sweep-").is_some_and(|page| page.parse::<u8>().is_ok())
}

pub fn save(folder: &Path, plots: &[(String, Figure)]) -> Result<()> {
    plots.par_iter().try_for_each(|(stem, figure)| {
        let [svg, png] = files(folder, stem);
        files::write(&svg, figure.svg()?)?;
        files::write(&png, figure.png()?)
    })
}
