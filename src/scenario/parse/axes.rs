//! The `[sweep]` table: lists, ranges, and keys that move together.

use serde_json::Value as Json;

use super::check;
use super::node::{Data, Entry, Node, Origin};
use crate::base::error::{Result, unknown};
use crate::base::limits;
use crate::base::settings::{Kind, Value, choice, settings};
use crate::base::units::{self, Nanos, Unit, quantity};
use crate::scenario::keys::TOGETHER;
use crate::scenario::{Axes, Params};

/// One swept key and its values.
#[derive(Clone, Debug)]
pub struct Swept {
    pub key: String,
    pub key_origin: Origin,
    pub values: Vec<Node>,
}

/// Keys that move together. Each has the same number of values.
pub type Axis = Vec<Swept>;

choice! {
    pub enum Scale {
        Linear = "linear",
        Log = "log",
    }
}

settings! {
    pub struct Range {
        /// The first value: a number, duration, size or rate.
        from: String;
        /// The last value.
        to: String;
        /// Add this each time.
        step: Option<String>;
        /// Or multiply by this each time.
        factor: Option<f64>, Kind::Number(1.000001, 1e9);
        /// Or take this many values, both ends included.
        steps: Option<u64>, Kind::Count(2, limits::RUNS);
        /// How `steps` are spaced. Linear by default.
        scale: Option<Scale>;
    }
}

/// The swept values as they were written, to label the points with.
pub fn labels(axes: &[Axis]) -> Axes {
    let step = |axis: &Axis, step: usize| axis.iter().map(|swept| (&swept.key, swept.values[step].to_json())).collect();
    let steps = |axis: &Axis| (0..axis[0].values.len()).map(|number| step(axis, number)).collect::<Vec<Params>>();
    Axes::new(axes.iter().map(steps).collect())
}

/// Finds the swept keys, whether they were written quoted or as nested tables.
pub fn flatten(node: &Node, prefix: &str, found: &mut Vec<Entry>) -> Result<()> {
    let Data::Table(entries) = &node.data else { return Err(node.error("[sweep] must be a table of keys and lists")) };
    for entry in entries {
        let key = format!("{prefix}{}", entry.key);
        if matches!(entry.node.data, Data::Table(_)) && ["from", "to"].iter().all(|end| entry.node.get(end).is_none()) {
            flatten(&entry.node, &format!("{key}."), found)?;
        } else if found.iter().any(|other| other.key == key) {
            return Err(entry.key_origin.error(format!("`{key}` is swept twice")));
        } else {
            found.push(Entry { key, ..entry.clone() });
        }
    }
    Ok(())
}

/// `pinned` are keys that the command line has fixed, which `together` may still name.
pub fn axes(entries: &[Entry], pinned: &[String]) -> Result<Vec<Axis>> {
    let (mut axes, mut values): (Vec<Axis>, u64) = (Vec::new(), 0);
    for entry in entries.iter().filter(|entry| entry.key != TOGETHER) {
        axes.push(vec![swept(entry)?]);
        values += axes[axes.len() - 1][0].values.len() as u64;
        if values > 2 * limits::RUNS {
            return Err(entry.node.error(format!("a sweep is limited to {} runs", limits::RUNS)));
        }
    }
    let Some(together) = entries.iter().find(|entry| entry.key == TOGETHER).map(|entry| &entry.node) else {
        return Ok(axes);
    };
    let is_one_group = matches!(&together.data, Data::List(items) if items.iter().all(|item| item.text().is_some()));
    let groups = if is_one_group { together.with(Data::List(vec![together.clone()])) } else { together.clone() };
    for keys in check::typed::<Vec<Vec<String>>>(&groups, TOGETHER)? {
        let mut first = None;
        for key in keys.iter().filter(|key| !pinned.contains(key)) {
            let names: Vec<&str> = axes.iter().flatten().map(|swept| swept.key.as_str()).collect();
            let index = axes.iter().position(|axis| axis.iter().any(|swept| swept.key == *key));
            let index = index.ok_or_else(|| together.error(unknown("swept key", key, &names)))?;
            let other = *first.get_or_insert(index);
            let (kept, merged) = (index.min(other), index.max(other));
            let lengths = [kept, merged].map(|axis| axes[axis][0].values.len());
            if lengths[0] != lengths[1] {
                let cause =
                    format!("keys that move together need equally many values, not {} and {}", lengths[0], lengths[1]);
                return Err(together.error(cause));
            }
            if kept != merged {
                let moved = axes.remove(merged);
                axes[kept].extend(moved);
            }
            first = Some(kept);
        }
    }
    Ok(axes)
}

fn swept(entry: &Entry) -> Result<Swept> {
    let Entry { key, key_origin, node } = entry;
    if ["format", "name", "description", "repeats", "sweep", "plot"].contains(&super::arguments::section(key)) {
        return Err(key_origin.error(format!("`{key}` does not change a run, so it cannot be swept")));
    }
    let values = match &node.data {
        Data::List(values) if !values.is_empty() => values.clone(),
        Data::Table(_) => range(node)?.into_iter().map(|value| node.with(Data::Scalar(value))).collect(),
        _ => {
            return Err(node.error("a swept key needs a list of values, or a range: { from = 1, to = 64, factor = 2 }"));
        }
    };
    Ok(Swept { key: key.clone(), key_origin: key_origin.clone(), values })
}

fn range(node: &Node) -> Result<Vec<Json>> {
    let range = check::section::<Range>(node, &[])?;
    let texts = [Some(&range.from), Some(&range.to), range.step.as_ref()].into_iter().flatten();
    let quantities: Option<Vec<_>> = texts.clone().map(|text| quantity(text)).collect();
    let quantities = quantities.ok_or_else(|| node.error("a range runs over numbers, durations, sizes or rates"))?;
    let unit = quantities.iter().map(|(_, unit)| *unit).find(|unit| *unit != Unit::Plain).unwrap_or(Unit::Plain);
    if quantities.iter().any(|(number, other)| *other != unit && *number != 0.0) {
        return Err(node.error("`from`, `to` and `step` must all have the same kind of unit"));
    }
    let (from, to) = (quantities[0].0, quantities[1].0);
    let logarithmic = range.factor.is_some() || range.scale == Some(Scale::Log);
    if from >= to || (logarithmic && from <= 0.0) {
        return Err(node.error("a range must ascend, and a logarithmic one must start above 0"));
    }
    let span = if logarithmic { libm::log(to / from) } else { to - from };
    let stride = match (quantities.get(2), range.factor, range.steps) {
        (Some((step, _)), None, None) if *step > 0.0 && !logarithmic => *step,
        (None, Some(factor), None) if range.scale != Some(Scale::Linear) => libm::log(factor),
        (None, None, Some(steps)) => span / (steps - 1) as f64,
        _ => return Err(node.error("a range needs one of: a `step` above 0, a `factor`, or `steps` with a `scale`")),
    };
    let count = (span / stride + 1e-9).floor() + 1.0;
    if !(1.0..=limits::RUNS as f64).contains(&count) {
        return Err(
            node.error(format!("this range has {count:.0} values; a sweep is limited to {} runs", limits::RUNS))
        );
    }
    // 0 to 1 is a range of fractions, however it is written.
    let whole = texts.clone().all(|text| !text.contains('.')) && (to > 1.0 || range.step.is_some()) || from >= 1000.0;
    let value = |n: u64| {
        let offset = n as f64 * stride;
        let number = units::rounded(if logarithmic { from * libm::exp(offset) } else { from + offset }, 12);
        let short =
            if range.steps.is_some() && n > 0 && n + 1 < count as u64 { units::rounded(number, 4) } else { number };
        match unit {
            Unit::Plain if whole => (number.round() as i64).into(),
            Unit::Plain => short.into(),
            Unit::Duration => Value::Duration(Nanos::from_f64(short)).to_json(),
            Unit::Size => Value::Size((number / 1024.0).round() as u64 * 1024).to_json(),
            Unit::Rate => Value::Rate(short as u64).to_json(),
        }
    };
    let mut values: Vec<Json> = (0..count as u64).map(value).collect();
    values.dedup();
    if let Some(steps) = range.steps.filter(|steps| *steps != values.len() as u64) {
        let hint = if whole && unit == Unit::Plain {
            "; write an end with a decimal point for fractions, or take fewer"
        } else {
            ""
        };
        return Err(node
            .closest("steps")
            .error(format!("this range gives only {} distinct values, not {steps}{hint}", values.len())));
    }
    Ok(values)
}
