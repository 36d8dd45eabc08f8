//! Colours, from the colour-blind-safe sets of Okabe and Ito and of Paul Tol.

use plotters::style::RGBColor;

pub const fn rgb(hex: u32) -> RGBColor {
    RGBColor((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

pub const INK: RGBColor = rgb(0x222222);
pub const FAINT_INK: RGBColor = rgb(0x666666);
pub const GRID: RGBColor = rgb(0xe4e4e4);
pub const PAPER: RGBColor = rgb(0xffffff);
pub const GOOD: RGBColor = rgb(0x2166ac);
pub const BAD: RGBColor = rgb(0xb2182b);
const NEUTRAL: RGBColor = rgb(0xf7f7f7);

/// A built-in policy has the same colour in every plot.
const BY_NAME: [(&str, u32); 10] = [
    ("off", 0x8c8c8c),
    ("doubling", 0xd55e00),
    ("2d+1", 0xe69f00),
    ("no-decay", 0x56b4e9),
    ("cost-model", 0x009e73),
    ("yield", 0xcc79a7),
    ("pg19", 0x0072b2),
    ("fixed", 0x999933),
    ("adaptive", 0x332288),
    ("clairvoyant", 0x000000),
];

/// Other policies take these in turn, skipping those that a built-in one in the same plot has.
const OTHERS: [u32; 12] = [
    0x882255, 0x44aa99, 0xe69f00, 0x0072b2, 0x117733, 0xcc79a7, 0x56b4e9, 0xd55e00, 0x999933, 0x332288, 0x661100,
    0xddcc77,
];

pub struct Palette(Vec<(String, RGBColor)>);

impl Palette {
    pub fn new(policies: &[&str]) -> Self {
        let fixed = |policy: &str| BY_NAME.iter().find(|(name, _)| *name == policy).map(|(_, hex)| *hex);
        let mut free =
            OTHERS.into_iter().filter(|hex| policies.iter().all(|policy| fixed(policy) != Some(*hex))).cycle();
        Self(
            policies
                .iter()
                .map(|policy| ((*policy).to_owned(), rgb(fixed(policy).or_else(|| free.next()).unwrap_or(0))))
                .collect(),
        )
    }

    pub fn of(&self, policy: &str) -> RGBColor {
        self.0.iter().find(|(name, _)| name == policy).map_or(INK, |(_, colour)| *colour)
    }
}

/// From red at -1 through white to blue at 1.
pub fn diverging(position: f64) -> RGBColor {
    let (end, weight) = (if position < 0.0 { BAD } else { GOOD }, position.abs().min(1.0));
    let mix = |from: u8, to: u8| (f64::from(from) + weight * (f64::from(to) - f64::from(from))).round() as u8;
    RGBColor(mix(NEUTRAL.0, end.0), mix(NEUTRAL.1, end.1), mix(NEUTRAL.2, end.2))
}

/// The thickness of a line, as a share of the first's. Later lines are thinner, so that they do not hide earlier ones with the same values.
pub fn line_weight(line: usize, lines: usize) -> f64 {
    1.0 - line as f64 / lines as f64
}
