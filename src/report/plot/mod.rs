//! Plots, as SVG and PNG. Each is built as a [`Figure`] of plain shapes, which plotters then draws.

mod agreement;
mod breakdown;
mod figure;
mod histogram;
mod palette;
mod panel;
mod scale;
mod stability;
mod sweep;
mod timeline;

pub use agreement::agreement;
pub use figure::Figure;
pub use stability::stability_map;

use std::path::Path;

use rayon::prelude::*;

use super::comparison;
use crate::base::error::Result;
use crate::engine::Timeline;
use crate::store::files;
use crate::study::grid::Grid;
use palette::Palette;

/// The plots that suit these results, each with its file's stem.
pub fn for_results(grid: &Grid, timelines: &[(String, Timeline)]) -> Vec<(String, Figure)> {
    let settings = &grid.results.scenario["plot"];
    let title = settings["title"].as_str().unwrap_or(grid.results.name());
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
    let in_order = grid.policies.iter().filter_map(|policy| timelines.iter().find(|(name, _)| name == policy));
    let rows: Vec<_> = in_order.map(|(name, timeline)| (name.as_str(), &timeline.slices[..])).collect();
    if !rows.is_empty() {
        plots.push(("timeline".into(), timeline::draw(blank("along the scan"), &rows, &palette)));
    }
    plots
}

/// For a page that has its own headings.
pub fn bare_timeline(timelines: &[(String, Timeline)]) -> Figure {
    let rows: Vec<_> = timelines.iter().map(|(name, timeline)| (name.as_str(), &timeline.slices[..])).collect();
    timeline::draw(
        Figure::untitled(900.0),
        &rows,
        &Palette::new(&rows.iter().map(|(name, _)| *name).collect::<Vec<_>>()),
    )
}

/// Is this one of the files that [`for_results`] leads to?
pub fn is_result_plot(file: &str) -> bool {
    let stem = file.strip_suffix(".svg").or(file.strip_suffix(".png")).unwrap_or_default();
    ["breakdown", "histogram", "timeline", "sweep"].contains(&stem)
        || stem.strip_prefix("sweep-").is_some_and(|page| page.parse::<u8>().is_ok())
}

pub fn save(folder: &Path, plots: &[(String, Figure)]) -> Result<()> {
    plots.par_iter().try_for_each(|(stem, figure)| {
        files::write(&folder.join(format!("{stem}.svg")), figure.svg()?)?;
        files::write(&folder.join(format!("{stem}.png")), figure.png()?)
    })
}
