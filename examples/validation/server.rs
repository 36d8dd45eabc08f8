//! The comparison with the recorded queries of a patched server: a table, and the picture of the changed rules.

use plotters::prelude::*;

use crate::queries::{self, Effect, Query};

pub fn rows(effects: &[Effect]) -> String {
    let counters = queries::simulate("counters.csv", "query-vm");
    let exact = counters.iter().filter(|query| query.has_exact_counters()).count();
    let determined = counters.iter().filter(|query| query.is_determined()).count();
    let mut rows = format!(
        "| `counters.csv`: all seven counters exact | {exact} of {}, where the traces determine {determined} | 98% | predicted |\n",
        counters.len()
    );
    let joins = queries::simulate("join-counters.csv", "query-vm");
    let exact = joins.iter().filter(|query| query.has_exact_counters()).count();
    rows += &format!(
        "| `join-counters.csv`: those of both scans, and their `Buffers`, exact | {exact} of {} | 98% | predicted |\n",
        joins.len()
    );
    let mut times = |what: &str, queries: Vec<&Query>, target: &str, basis: &str| {
        let (count, [median, p90]) = (queries.len(), queries::time_errors(queries).map(|error| 100.0 * error));
        rows += &format!("| {what}, {count} queries | {median:.1}% / {p90:.1}% | {target} | {basis} |\n");
    };
    times(
        "`slow-disk.csv`",
        queries::simulate("slow-disk.csv", "query-vm-slow").iter().collect(),
        "5% / 15%",
        "fitted",
    );
    times("`clients.csv`", queries::simulate("clients.csv", "query-vm-slow").iter().collect(), "8% / 25%", "predicted");
    let joins = queries::simulate("join-slow-disk.csv", "query-vm-slow");
    times("`join-slow-disk.csv`", joins.iter().collect(), "5% / 15%", "predicted");
    let timings = queries::simulate("timings.csv", "query-vm");
    times("`timings.csv`", timings.iter().collect(), "12% / 30%", "fitted");
    let second = ["second/timings.csv", "second/joins.csv"].map(|file| queries::simulate(file, "second-vm"));
    let unchanged = second.iter().flatten().filter(|query| query.text("rule") == "stock");
    times("`second/`", unchanged.collect(), "10% / 30%", "fitted");
    let count = |test: fn(&Effect) -> bool| effects.iter().filter(|effect| test(effect)).count();
    let (clear, right) = (count(Effect::is_clear), count(|effect| effect.is_clear() && effect.has_right_sign()));
    rows += &format!("| `rules.csv`: the sign of an effect over 15% | {right} of {clear} | 95% | predicted |\n");
    rows + format!(
        "| `rules.csv`: ratios within 8% | {} of {} | 90% | predicted |\n",
        count(Effect::is_close),
        effects.len()
    )
    .as_str()
}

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
        let points = effects.iter().filter(|effect| effect.rule == first.rule);
        chart
            .draw_series(points.map(|effect| Circle::new((effect.measured, effect.predicted), 5, style)))?
            .label(&first.rule)
            .legend(move |(x, y)| Circle::new((x + 10, y), 5, style));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 17)).draw()?;
    Ok(area.present()?)
}
