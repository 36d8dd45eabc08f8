//! The picture of the changed rules: each predicted effect against the measured one.

use plotters::prelude::*;

use crate::queries::Effect;

pub fn draw(effects: &[Effect], path: &str) -> Result<(), Box<dyn std::error::Error>> {
    plotters::style::register_font("sans-serif", FontStyle::Normal, dejavu::sans::regular()).map_err(|_| "bad font")?;
    let ratios = || effects.iter().flat_map(|effect| [effect.measured, effect.predicted]);
    let (low, high) = (ratios().fold(1.0, f64::min) / 1.2, ratios().fold(1.0, f64::max) * 1.2);
    let axis = || (low..high).log_scale().with_key_points(vec![0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0]);
    let area = SVGBackend::new(path, (640, 600)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("Five changes to the real stream: time over the unchanged one", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(56)
        .build_cartesian_2d(axis(), axis())?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("measured on a patched server").y_desc("predicted").label_style(("sans-serif", 17));
    mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.1)).draw()?;
    chart.draw_series(LineSeries::new([(low, low), (high, high)], BLACK.mix(0.5)))?;
    let colours = [(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (213, 94, 0)];
    for (first, (red, green, blue)) in effects.iter().zip(colours) {
        let style = RGBColor(red, green, blue).mix(0.75).filled();
        let points = effects.iter().filter(|effect| effect.change == first.change);
        chart
            .draw_series(points.map(|effect| Circle::new((effect.measured, effect.predicted), 5, style)))?
            .label(&first.change)
            .legend(move |(x, y)| Circle::new((x + 10, y), 5, style));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 17)).draw()?;
    Ok(area.present()?)
}
