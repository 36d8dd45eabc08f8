//! Puts the shards of a sweep together again.

use std::path::{Path, PathBuf};

use super::Results;
use super::folder::result_files;
use super::shard::Shard;
use crate::base::error::{Error, Result};
use crate::base::limits;

/// Joins the shards in these files and folders. One whole result is taken as it is.
pub fn merge(inputs: &[PathBuf]) -> Result<Results> {
    let mut parts: Vec<(PathBuf, Results)> = Vec::new();
    for path in inputs.iter().map(|input| files_in(input)).collect::<Result<Vec<_>>>()?.concat() {
        let part = Results::load(&path)?;
        let shard = part.shard.unwrap_or(Shard::WHOLE);
        check_complete(&part, shard).map_err(|cause| Error::in_file(&path, cause))?;
        if let Some((first_path, first)) = parts.first() {
            let count = first.shard.unwrap_or(Shard::WHOLE).count;
            let conflict = |cause: String| Err(Error::in_file(&path, format!("{cause} {}", first_path.display())));
            if part.fingerprint != first.fingerprint {
                return conflict("it comes from a different scenario, or version of prefetchsim, than".into());
            }
            if shard.count != count {
                return conflict(format!("it is shard {shard}, but the sweep was cut into {count} for"));
            }
        }
        if parts.iter().all(|(_, other)| other.shard.unwrap_or(Shard::WHOLE) != shard) {
            parts.push((path, part));
        }
    }
    let shards: Vec<Shard> = parts.iter().map(|(_, part)| part.shard.unwrap_or(Shard::WHOLE)).collect();
    let mut parts = parts.into_iter().map(|(_, part)| part);
    let mut whole = parts.next().ok_or_else(|| Error::new("no finished shard or result was found there"))?;
    let count = shards[0].count;
    let missing: Vec<Shard> = (1..=count).map(|index| Shard { index, count }).filter(|s| !shards.contains(s)).collect();
    if !missing.is_empty() {
        let named: Vec<String> = missing.iter().take(50).map(|shard| format!("shard {shard}")).collect();
        return Err(Error::new(format!(
            "{} of {count} shards missing or unfinished: {}",
            missing.len(),
            named.join(", ")
        )));
    }
    for part in parts {
        whole.runs.extend(part.runs);
        whole.baseline_runs.extend(part.baseline_runs);
    }
    // The sort is stable, which keeps the policies in their order.
    for runs in [&mut whole.runs, &mut whole.baseline_runs] {
        runs.sort_by_key(|run| (run.point, run.repeat));
    }
    if whole.baseline_runs.len() * whole.scenario.policies.len() != whole.runs.len() {
        whole.baseline_runs.clear();
    }
    whole.shard = None;
    Ok(whole)
}

/// A folder's shards, or else its whole result.
fn files_in(input: &Path) -> Result<Vec<PathBuf>> {
    if !input.is_dir() {
        return Ok(vec![input.to_owned()]);
    }
    let (whole, shards): (Vec<_>, Vec<_>) =
        result_files(input)?.into_iter().partition(|path| path.ends_with("results.json"));
    Ok(if shards.is_empty() { whole } else { shards })
}

fn check_complete(part: &Results, shard: Shard) -> Result<(), String> {
    let (points, repeats) = (part.scenario.axes.points(), part.scenario.first.repeats);
    let units = (points as u64).saturating_mul(repeats);
    if !shard.is_valid() || !(1..=limits::RUNS).contains(&units) || part.scenario.policies.is_empty() {
        return Err("its shard or its scenario is damaged".into());
    }
    let owned = (0..units).filter(|unit| shard.owns(*unit)).map(|unit| ((unit / repeats) as usize, unit % repeats));
    let expected = owned.clone().flat_map(|unit| part.scenario.policies.iter().map(move |entry| (unit, &entry.name)));
    let whole = part.runs.iter().map(|run| ((run.point, run.repeat), &run.policy)).eq(expected)
        && (part.baseline_runs.is_empty() || part.baseline_runs.iter().map(|run| (run.point, run.repeat)).eq(owned));
    if whole { Ok(()) } else { Err("runs are missing from it, or out of order".into()) }
}
