//! A table of published figures, each above the simulated one.

/// A simulated figure further than this from the published one is a miss.
const TOLERANCE: f64 = 0.15;

/// The published value, and then the simulated one.
#[derive(Clone, Copy)]
pub enum Figure {
    /// A parameter was chosen to meet this figure.
    Fitted(f64, f64),
    Predicted(f64, f64),
    Unpublished,
}

impl Figure {
    /// The simulated value is rounded as the published one is.
    fn cells(self) -> [String; 2] {
        let (Self::Fitted(published, simulated) | Self::Predicted(published, simulated)) = self else {
            return Default::default();
        };
        let decimals = published.to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
        let italic = if matches!(self, Self::Fitted(..)) { "*" } else { "" };
        let bold = if (simulated / published - 1.0).abs() > TOLERANCE { "**" } else { "" };
        [published.to_string(), format!("{bold}{italic}{simulated:.decimals$}{italic}{bold}")]
    }
}

pub struct Table(pub String);

impl Table {
    pub fn new(subject: &str, columns: &[impl AsRef<str>]) -> Self {
        let columns: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
        let alignments = "---:|".repeat(columns.len());
        Self(format!("| {subject} | Unit | Source | {} |\n|---|---|---|{alignments}", columns.join(" | ")))
    }

    pub fn row(&mut self, what: &str, unit: &str, figures: impl IntoIterator<Item = Figure>) {
        let cells = figures.into_iter().map(|figure| figure.cells().into());
        let (published, simulated): (Vec<String>, Vec<String>) = cells.unzip();
        self.0 += &format!("\n| {what} | {unit} | published | {} |", published.join(" | "));
        self.0 += &format!("\n| | | simulated | {} |", simulated.join(" | "));
    }
}
