//! Printing and saving results, for `run` and `merge`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::console;
use super::overwrite::Overwrite;
use crate::base::error::Result;
use crate::report::{comparison, data, explain, plot};
use crate::scenario::Sweep;
use crate::store::Results;
use crate::store::folder::Folder;
use crate::store::outputs::Outputs;
use crate::store::seal::Content;
use crate::study::grid::Grid;
use crate::study::timelines::NamedTimeline;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Explain,
    Markdown,
    Csv,
    Json,
}

#[derive(Args)]
pub struct Output {
    /// How results are printed. CSV and JSON hold only the listed policies. The other formats add `off`, which is no prefetching
    #[arg(long, short, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// The listed policy that speed-ups are measured against [default: off]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Also write results and plots to this folder. An interrupted sweep goes on from what is there
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
}

impl Output {
    /// A sweep's JSON has its cliffs, which are judged by the speed-up.
    pub fn needs_baseline(&self, is_sweep: bool) -> bool {
        match self.format {
            _ if self.out.is_some() => true,
            Format::Csv => false,
            Format::Json => is_sweep,
            Format::Table | Format::Explain | Format::Markdown => true,
        }
    }

    /// Finds what is wrong with these flags before any time is spent. `timeline` is a file that will be written as well.
    pub fn prepare(&self, results: &Results, timeline: Option<&Path>) -> Result<Option<Folder>> {
        self.grid(results, false)?;
        let folder = self.out.as_ref().map(|out| Folder::claim(out, results, self.overwrite.is_given)).transpose()?;
        let is_shard = results.shard.is_some();
        let stems = if is_shard { Vec::new() } else { plot::result_stems(!results.scenario.axes.is_empty()) };
        let written = folder.iter().flat_map(|folder| {
            let plots = stems.iter().flat_map(|stem| plot::files(&folder.path, stem));
            folder.outputs(is_shard).into_iter().chain(plots)
        });
        self.overwrite.outputs().allow(written.chain(Content::Timeline.at(timeline)))?;
        Ok(folder)
    }

    pub fn outputs(&self) -> Outputs {
        self.overwrite.outputs()
    }

    fn grid<'a>(&self, results: &'a Results, for_people: bool) -> Result<Grid<'a>> {
        Grid::new(results, for_people, self.baseline.as_deref())
    }

    pub fn save_results(&self, folder: &Folder, results: &Results) -> Result<()> {
        let (grid, with_off) = (self.grid(results, false)?, self.grid(results, true)?);
        let path = folder.file(".json");
        let json = |out: &mut dyn Write| data::write_json(out, &grid, &with_off);
        if results.shard.is_some() {
            self.outputs().write_with(&path, Content::Results, json)?;
        } else {
            self.outputs().write_with_csv(&path, json, |out| data::write_csv(out, results))?;
        }
        folder.clear_superseded(
            [false, true].into_iter().flat_map(plot::result_stems).flat_map(|stem| plot::files(&folder.path, &stem)),
        );
        results.save_baseline(&folder.path, self.outputs())
    }

    pub fn save_plots(&self, folder: &Folder, results: &Results, timelines: &[NamedTimeline]) -> Result<()> {
        if results.shard.is_some() {
            console::remark(format!("wrote {}", folder.file(".json").display()));
            return Ok(());
        }
        let plots = plot::for_results(&self.grid(results, true)?, timelines)?;
        plot::save(&folder.path, &plots, self.outputs())?;
        let stems: Vec<&str> = plots.iter().map(|(stem, _)| stem.as_str()).collect();
        console::remark(format!(
            "wrote to {}: results (.json, .csv); {} (.svg, .png)",
            folder.path.display(),
            stems.join(", ")
        ));
        Ok(())
    }

    /// With the sweep, the cause of a loss to `off` is sought by running it again.
    pub fn print(&self, results: &Results, sweep: Option<&Sweep>) -> Result<()> {
        let grid = self.grid(results, true)?;
        match self.format {
            Format::Table => console::print(&comparison::page(&grid, sweep).text(console::width())),
            Format::Markdown => console::print(&comparison::page(&grid, sweep).markdown()),
            Format::Explain => console::print(&explain::text(&grid)),
            Format::Csv => console::print_with(|out| data::write_csv(out, results)),
            Format::Json => {
                let listed = self.grid(results, false)?;
                console::print_with(|out| data::write_json(out, &listed, &grid))
            }
        }
    }
}
