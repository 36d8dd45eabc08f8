//! The colours of a heat map, and the bar that explains them.

use plotters::style::RGBColor;

use super::figure::Figure;
use super::palette::diverging;
use super::panel::Panel;
use super::scale::{Scale, number};
use crate::base::units::rounded;

const STEPS: u32 = 60;

/// A speed-up is white at 1, blue above and red below, on a logarithmic scale. Any other figure is white at 0.
pub struct ColourKey {
    pub is_ratio: bool,
    /// The value with the strongest colour.
    pub extreme: f64,
}

impl ColourKey {
    /// From -1 to 1.
    pub fn strength(&self, value: f64) -> f64 {
        if self.is_ratio { libm::log(value) / libm::log(self.extreme) } else { value / self.extreme }
    }

    pub fn colour(&self, value: f64) -> RGBColor {
        diverging(self.strength(value))
    }

    pub fn draw(&self, figure: &mut Figure, quantity: &str) {
        let value = |along: f64| match self.is_ratio {
            true => libm::pow(self.extreme, 2.0 * along - 1.0),
            false => self.extreme * along,
        };
        let label = |along: f64| number(rounded(value(along), 3)) + if self.is_ratio { "x" } else { "" };
        let mut x = Scale::linear(0.0, 1.0, 2, label);
        x.ticks = [0.0, 0.25, 0.5, 0.75, 1.0].map(|along| (along, label(along))).into();
        let mut key = Panel::new((x, ""), (Scale::bands([]), ""), 12.0);
        key.title = format!("{quantity}{}", if self.is_ratio { ": red is slower, blue is faster" } else { "" });
        for step in (0..STEPS).map(f64::from) {
            let [from, to] = [step, step + 1.0].map(|step| step / f64::from(STEPS));
            key.bar([from, to], [-0.5, 0.5], self.colour(value((from + to) / 2.0)));
        }
        figure.place(vec![key], 420.0);
    }
}
