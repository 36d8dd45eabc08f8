//! What a `tables.csv` says of the tables that timed runs name: the size of one that has a trace, or its layout.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::base::error::{Result, Source, excerpt};
use crate::base::input::table::{self, HeadedTable, Row};
use crate::base::input::text;
use crate::base::limits;
use crate::base::settings::{FromValue, Kind, Setting, Value, Values, same_word};
use crate::scenario::{Entries, WorkloadSettings};
use crate::workload::Shape;
use crate::workload::layout::{Heap, Layout};

const KEY: Kind = Kind::Number(-1e18, 1e18);

#[derive(Clone, Default)]
pub struct Tables {
    heap_pages: HashMap<String, u64>,
    generated: HashMap<String, GeneratedTable>,
}

#[derive(Clone, PartialEq)]
pub struct GeneratedTable {
    pub workload: WorkloadSettings,
    /// Without their noise, its keys run from 0 to this.
    keys: f64,
}

impl Tables {
    pub fn describes_layouts(source: &Source) -> bool {
        table::find_header(source, "layout").is_some()
    }

    /// Adds those of the `tables.csv` that belongs with the runs in `folder`, if there is one.
    pub fn with_those_of(mut self, folder: &Path) -> Result<Self> {
        // It belongs with the traces, wherever they are.
        let has_traces_above = !folder.join("traces").is_dir() && folder.join("../traces").is_dir();
        let path = folder.join(if has_traces_above { "../tables.csv" } else { "tables.csv" });
        if path.is_file() {
            self.add(&text::read(&path, limits::SOURCE_BYTES)?)?;
        }
        Ok(self)
    }

    pub fn add(&mut self, source: &Source) -> Result<()> {
        let described =
            HeadedTable::parse(source, if Self::describes_layouts(source) { "layout" } else { "heap_pages" })?;
        described.require(&["table"])?;
        for row in described.rows() {
            let row = row?;
            let name: String = row.required("table", Kind::Text)?;
            let Some(layout) = row.text("layout").filter(|layout| !same_word(layout, "trace")) else {
                self.heap_pages.insert(name, row.required("heap_pages", Kind::Count(0, limits::ROWS))?);
                continue;
            };
            let table = GeneratedTable::of(&row, layout)?;
            if *self.generated.entry(name.clone()).or_insert_with(|| table.clone()) != table {
                return Err(row.error(format!("`{}` is described twice, in different ways", excerpt(&name))));
            }
        }
        Ok(())
    }

    pub fn heap_pages(&self, name: &str) -> Option<u64> {
        self.heap_pages.get(name).copied()
    }

    pub fn generated(&self, name: &str) -> Option<&GeneratedTable> {
        self.generated.get(name)
    }
}

impl GeneratedTable {
    /// The row's columns are the keys of a scenario's `[workload]`.
    fn of(row: &Row, layout: &str) -> Result<Self> {
        let variant = Layout::VARIANTS.iter().find(|variant| same_word(variant.word, layout)).ok_or_else(|| {
            let known: Vec<&str> = Layout::VARIANTS.iter().map(|variant| variant.word).collect();
            row.error(format!("`layout` cannot be `{}`: expected one of {}", excerpt(layout), known.join(", ")))
        })?;
        let own_keys = [Heap::SETTINGS, Shape::SETTINGS, variant.settings].concat();
        let is_known = |column: &str| {
            let mut names = own_keys.iter().map(|setting| setting.name).chain(["table", "layout", "keys"]);
            names.any(|name| same_word(name, column))
        };
        if let Some(column) = row.filled_columns().find(|column| !is_known(column)) {
            return Err(row.error(format!("the layout `{}` has no `{}`", variant.word, excerpt(column))));
        }
        // A forgotten size would be fitted as a wrong cost for each row or page.
        for key in ["rows", "rows_per_page"] {
            row.required::<String>(key, Kind::Text)?;
        }
        let mut keys = values_of(row, variant.settings)?;
        keys.push("layout", variant.word.into());
        let workload = WorkloadSettings {
            entries: Entries::Generated(Layout::from_value(&Value::Table(keys))),
            heap: Heap::from_values(&values_of(row, Heap::SETTINGS)?),
            shape: Shape::from_values(&values_of(row, Shape::SETTINGS)?),
        };
        let keys = row.optional("keys", Kind::Number(1e-9, 1e18))?.unwrap_or(workload.heap.rows as f64);
        Ok(Self { workload, keys })
    }

    /// The index entries between a run's keys `from` and `to`, if it has them.
    pub fn entries_between(&self, row: &Row) -> Result<Option<Range<u64>>> {
        if row.text("from").or(row.text("to")).is_none() {
            return Ok(None);
        }
        let rows = self.workload.heap.rows as f64;
        let entry = |column| Ok((rows * self.share_below(row.required(column, KEY)?)).round() as u64);
        let entries = entry("from")?..entry("to")?;
        if entries.start > entries.end {
            return Err(row.error("`from` is above `to`"));
        }
        if entries.is_empty() {
            return Err(
                row.error(format!("no row lies between `from` and `to`; the table's keys end at {}", self.keys))
            );
        }
        Ok(Some(entries))
    }

    /// The keys are spread evenly, and then the noise is added.
    fn share_below(&self, key: f64) -> f64 {
        let at = key / self.keys;
        let Some(noise) = self.workload.heap.noise.filter(|noise| *noise > 0.0) else { return at.clamp(0.0, 1.0) };
        let normal = Normal::standard();
        let integral_of_cdf = |deviations: f64| deviations * normal.cdf(deviations) + normal.pdf(deviations);
        (noise * (integral_of_cdf(at / noise) - integral_of_cdf((at - 1.0) / noise))).clamp(0.0, 1.0)
    }
}

fn values_of(row: &Row, settings: &[Setting]) -> Result<Values> {
    let mut given = Values::default();
    for setting in settings {
        match row.value(setting.name, setting.kind)? {
            Some(value) => given.push(setting.name, value),
            None if setting.required => return Err(row.error(format!("`{}` is empty", setting.name))),
            None => {}
        }
    }
    let mut values = Values::defaults(settings);
    values.extend(given);
    Ok(values)
}
