use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde_json::{Value as Json, json};

use super::console::{self, Format};
use super::inputs::Inputs;
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::report::{self, plot};
use crate::scenario::{Loader, OFF};
use crate::store::FORMAT;
use crate::store::outputs::Outputs;
use crate::store::seal::{Content, MARK};
use crate::study::edges::EdgeSearch;
use crate::study::key_range::KeyRange;
use crate::study::threshold::{DEFAULT_PERIODS, MAX_PERIOD, StabilityTest};

const STEM: &str = "thresholds";
const JSON_FILE: &str = "thresholds.json";

/// Find where look-ahead collapses, and where a policy starts to lose
#[derive(Args)]
#[command(
    after_help = "Without --along, it finds the head start that keeps look-ahead from collapsing when only one block \
    in every `period` must be read. A scenario then gives only the server, the machine and the policies.\n\n\
    Examples:\n  prefetchsim threshold misses --along cache.heap=0.5..0.999\n  \
    prefetchsim threshold misses --along cache.heap=0.5..0.999 --along device.latency=20us..5ms --out map\n  \
    prefetchsim threshold --policy doubling --policy 2d+1 --period 8 32 100 256 --out thresholds"
)]
#[command(mut_arg("policies", |arg| arg.num_args(1..)))]
pub struct Threshold {
    #[command(flatten)]
    inputs: Inputs,
    /// A numeric key and the range to search. A second one makes a map
    #[arg(long, value_name = "KEY=LOW..HIGH", conflicts_with = "periods")]
    along: Vec<KeyRange>,
    /// The policy that a break-even is measured against [default: off]
    #[arg(long, short, value_name = "P", requires = "along")]
    baseline: Option<String>,
    /// The periods to try [default: twelve from 2 to 512]
    #[arg(long = "period", value_name = "BLOCKS", num_args = 1.., value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_PERIOD))]
    periods: Vec<u64>,
    /// Also write the thresholds and a plot of where look-ahead holds to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// How results are printed
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

fn files(out: &Path) -> impl Iterator<Item = (PathBuf, Content)> {
    Content::Study.at([out.join(JSON_FILE)]).chain(plot::files(out, STEM))
}

fn save(out: &Path, json: &Json, figure: plot::Figure, outputs: Outputs) -> Result<()> {
    outputs.write(&out.join(JSON_FILE), Content::Study, format!("{json:#}"))?;
    plot::save(out, &[(STEM.into(), figure)], outputs)?;
    console::remark(format!("wrote to {}: {STEM} (.json, .svg, .png)", out.display()));
    Ok(())
}

impl Threshold {
    pub fn execute(self, loader: &Arc<Loader>) -> Result<()> {
        if self.along.is_empty() { self.find_head_starts(loader) } else { self.find_edges(loader) }
    }

    fn find_edges(self, loader: &Arc<Loader>) -> Result<()> {
        let (document, arguments) = self.inputs.open()?;
        let search =
            EdgeSearch::new(document, arguments, &self.along, self.baseline.as_deref().unwrap_or(OFF), loader)?;
        let outputs = self.overwrite.outputs();
        self.out.iter().try_for_each(|out| outputs.allow(files(out)))?;
        console::show_warnings(loader);
        let progress = console::progress("runs", None);
        let map = search.run(&|| progress.inc(1))?;
        drop(progress);
        let json = report::edges::json(&search, &map);
        if let Some(out) = &self.out {
            save(out, &json, plot::edges(&search, &map)?, outputs)?;
        }
        self.format.print(|| report::edges::page(&search, &map), || &json)
    }

    fn find_head_starts(self, loader: &Arc<Loader>) -> Result<()> {
        let (document, arguments) = self.inputs.open()?;
        let test = StabilityTest::new(document, &arguments, loader)?;
        let mut periods = if self.periods.is_empty() { DEFAULT_PERIODS.to_vec() } else { self.periods };
        let outputs = self.overwrite.outputs();
        self.out.iter().try_for_each(|out| outputs.allow(files(out)))?;
        let thresholds = test.thresholds(&periods)?;
        let json =
            json!({ "generator": MARK, "format": FORMAT, "max_pinned": test.max_pinned, "thresholds": thresholds });
        if let Some(out) = &self.out {
            periods.sort_unstable();
            periods.dedup();
            let map = plot::stability_map(&test.maps(&periods)?, &periods, &thresholds, test.max_pinned);
            save(out, &json, map, outputs)?;
        }
        self.format.print(|| report::threshold::page(&thresholds, test.max_pinned), || &json)
    }
}
