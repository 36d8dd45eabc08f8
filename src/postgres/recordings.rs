//! Recordings of a real read stream, one JSON object a line.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::base::error::{Error, Result, Source};
use crate::base::limits;
use crate::base::settings::{FromValue, kind_of};
use crate::base::units::{Block, LAST_BLOCK};
use crate::engine::Setup;
use crate::engine::config::Postgres;
use crate::engine::replay::{BlockList, Recording};

#[derive(Deserialize)]
struct Line {
    name: String,
    io_method: Option<String>,
    effective_io_concurrency: Option<u64>,
    io_combine_limit: Option<u64>,
    max_pinned_buffers: Option<u32>,
    pin_limit: Option<u32>,
    blocks: Vec<Block>,
    #[serde(default)]
    resident: Vec<Block>,
    stop_after: Option<u64>,
    expect: Option<Recording>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub struct Case {
    /// Its fields that mean nothing to us.
    pub unused: Vec<String>,
    pub name: String,
    pub list: BlockList,
    pub expect: Option<Recording>,
}

pub fn parse(source: &Source) -> Result<Vec<Case>> {
    // Each case has a whole `Setup`, however short its line is.
    let cases_bytes = 2 * size_of::<Case>() * source.text.matches('{').count();
    crate::base::input::text::check_memory(source, 16 + (cases_bytes / source.text.len().max(1)) as u64)?;
    let mut lines = serde_json::Deserializer::from_str(&source.text).into_iter::<Line>();
    let mut cases = Vec::new();
    while let Some(line) = lines.next() {
        let line = line.map_err(|cause| Error::new(format!("{}: {cause}", source.name)))?;
        cases.push(case(line).map_err(|cause| {
            let number = 1 + source.text[..lines.byte_offset()].matches('\n').count();
            Error::at_line(&source.name, number as u64, cause)
        })?);
    }
    if cases.is_empty() { Err(Error::new(format!("{}: it holds no cases", source.name))) } else { Ok(cases) }
}

fn setting<T: FromValue>(name: &str, text: Option<String>) -> Result<Option<T>, String> {
    let value = text.map(|text| kind_of(Postgres::SETTINGS, name).parse(&text)).transpose();
    Ok(value.map_err(|cause| format!("bad `{name}`: {cause}"))?.as_ref().map(T::from_value))
}

fn case(line: Line) -> Result<Case, String> {
    // Nothing is evicted during a case.
    let usual = Postgres { shared_buffers: 8 << 40, ..Postgres::default() };
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    let postgres = Postgres {
        io_method: setting("io_method", line.io_method.clone())?.unwrap_or(usual.io_method),
        effective_io_concurrency: setting("effective_io_concurrency", text(line.effective_io_concurrency))?
            .unwrap_or(usual.effective_io_concurrency),
        io_combine_limit: setting("io_combine_limit", text(line.io_combine_limit))?.unwrap_or(usual.io_combine_limit),
        ..usual
    };
    let max_pinned = line.max_pinned_buffers.unwrap_or(postgres.max_pinned());
    if !(1..=limits::DISTANCE).contains(&max_pinned) {
        return Err(format!("`max_pinned_buffers` must be from 1 to {}", limits::DISTANCE));
    }
    if line.blocks.iter().chain(&line.resident).any(|block| *block > LAST_BLOCK) {
        return Err(format!("block numbers end at {LAST_BLOCK}"));
    }
    crate::workload::files::trace::check_spread(line.blocks.iter().copied())?;
    let Line { name, pin_limit: pin_share, blocks, resident, stop_after, expect, others, .. } = line;
    let setup = Setup { postgres, ..Setup::default() };
    let unused = others.into_keys().filter(|field| field != "server").collect();
    Ok(Case { unused, name, list: BlockList { setup, max_pinned, pin_share, blocks, resident, stop_after }, expect })
}
