//! The table's rows, and how each is judged.

/// A simulated figure further than this from the published one is a miss.
const TOLERANCE: f64 = 0.15;

#[derive(Clone, Copy)]
pub enum Basis {
    /// A parameter was chosen to meet this figure.
    Fitted,
    Predicted,
}

#[derive(Default)]
pub struct Table(pub String);

impl Table {
    pub fn section(&mut self, title: &str, scenario: &str) {
        self.0 += &format!("| **{title}** (`{scenario}`) | | | | |\n");
    }

    /// Figures that belong together share a row. The simulated ones are rounded as the published ones are.
    pub fn row(&mut self, what: &str, published: &[f64], simulated: &[f64], basis: Basis, note: &str) {
        let decimals = |value: &f64| value.to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
        let decimals = published.iter().map(decimals).max().unwrap_or(0);
        let shown = |values: &[f64]| values.iter().map(|v| format!("{v:.decimals$}")).collect::<Vec<_>>().join(", ");
        let is_miss = published.iter().zip(simulated).any(|(real, ours)| (ours / real - 1.0).abs() > TOLERANCE);
        let basis = match basis {
            Basis::Fitted => "fitted",
            Basis::Predicted => "predicted",
        };
        let verdict = if is_miss { ", **miss**" } else { "" };
        self.0 += &format!("| {what} | {} | {} | {basis}{verdict} | {note} |\n", shown(published), shown(simulated));
    }
}
