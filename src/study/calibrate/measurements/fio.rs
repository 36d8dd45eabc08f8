//! The output of `fio --output-format=json`.

use serde_json::Value as Json;

use crate::base::error::{Error, Result, Source, excerpt};
use crate::base::input::documents::{Document, json_documents};
use crate::base::input::pasted::Pasted;
use crate::base::input::prefixes::without_prefixes;
use crate::base::units::{BLOCK_BYTES, parse_size, size_text};

/// Options that make a job wait, so that its pace is not the device's.
const THROTTLES: [&str; 5] = ["rate", "rate_iops", "thinktime", "latency_target", "flow"];
/// Fewer reads than this say little about a device.
const FEW_READS: f64 = 30.0;

/// Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct FioJob {
    pub name: String,
    pub sequential: bool,
    pub blocks: u32,
    /// The size of one read, which can be less than a block.
    pub bytes: f64,
    pub depth: u32,
    pub iops: f64,
    /// The time of a submission. It is zero for engines that do not time it separately.
    pub submission: f64,
    pub completion: f64,
    /// Each percentile of the completion time.
    pub percentiles: Vec<(f64, f64)>,
}

fn reports(source: &Source) -> Result<Vec<Json>> {
    let pasted = Pasted::of(source);
    let pasted = without_prefixes(&pasted, &["\"fio version\""]).unwrap_or(pasted);
    let report = |Document { span, tree }| tree.map_err(|cause| pasted.error_at(span.end - 1, cause));
    json_documents(&pasted).map(report).collect()
}

/// Jobs that cannot be used are named in `warnings`. A file with no other is refused.
pub fn parse(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<FioJob>> {
    let in_file = |cause: String| Error::new(format!("{}: {cause}", source.name));
    let is_repeated = |key: &&str| is_repeated_global_option(&source.text, key);
    if let Some(key) = ["rw", "readwrite", "direct", "rwmixread"].into_iter().find(is_repeated) {
        return Err(in_file(format!("`{key}` is set in two [global] sections, so it is unclear which job had which")));
    }
    // These two only serve to find merged jobs, so it is enough not to know them.
    let ambiguous: Vec<&str> = ["bs", "numjobs"].into_iter().filter(is_repeated).collect();
    let (mut jobs, mut left_out) = (Vec::new(), Vec::new());
    let reports = reports(source)?;
    for same_run in reports.chunk_by(continues) {
        let root = &same_run[same_run.len() - 1];
        let all = root["jobs"]
            .as_array()
            .filter(|jobs| !jobs.is_empty())
            .ok_or_else(|| in_file("it has no `jobs`".into()))?;
        if groups_overlap(all) {
            return Err(in_file("its jobs ran at the same time; run one at a time, or add `stonewall`".into()));
        }
        let mut global = root["global options"].as_object().cloned().unwrap_or_default();
        global.extend(ambiguous.iter().map(|key| (key.to_string(), "unknown".into())));
        let global = Json::Object(global);
        for group in all.chunk_by(|a, b| a["groupid"] == b["groupid"]) {
            let name = excerpt(group[0]["jobname"].as_str().unwrap_or("fio"));
            match parse_group(&name, group, &global) {
                Ok(job) => jobs.push(job),
                Err(cause) => left_out.push(format!("job `{name}`: {cause}")),
            }
        }
    }
    if jobs.is_empty() {
        return Err(in_file(left_out.first().cloned().unwrap_or("it has no `jobs`".into())));
    }
    warnings.extend(left_out.iter().map(|cause| format!("{}: left out {cause}", source.name)));
    if let Some(small) = jobs.iter().find(|job| job.bytes < 0.75 * BLOCK_BYTES as f64) {
        let size = size_text(small.bytes as u64);
        warnings.push(format!("{}: its reads were {size}, and PostgreSQL's are 8kB; measure with bs=8k", source.name));
    }
    Ok(jobs)
}

/// With `--status-interval`, fio reports the running totals of one run again and again.
fn continues(earlier: &Json, later: &Json) -> bool {
    let (Some(before), Some(after)) = (earlier["jobs"].as_array(), later["jobs"].as_array()) else { return false };
    let has_gone_on = |(before, after): (&Json, &Json)| {
        let is_same_job = ["jobname", "job options"].into_iter().all(|key| before[key] == after[key]);
        let has_grown = |key: &str| before["read"][key].as_u64() <= after["read"][key].as_u64();
        // No read is timed during `ramp_time`, and the totals start again after it.
        is_same_job && (has_timed_no_read(before) || has_grown("total_ios") && has_grown("runtime"))
    };
    // A second run of the same jobs would have had to begin after the earlier report.
    let gap_ms = later["timestamp_ms"].as_f64().zip(earlier["timestamp_ms"].as_f64()).map(|(end, start)| end - start);
    let age_ms = working_ms(after).max(elapsed_ms(after).unwrap_or(0.0) - 1e3);
    let had_not_begun = before.iter().all(has_timed_no_read);
    earlier["global options"] == later["global options"]
        && before.len() == after.len()
        && before.iter().zip(after).all(has_gone_on)
        && (had_not_begun || gap_ms.is_none_or(|gap| gap < age_ms))
}

/// The time for which the groups have read or written, added up.
fn working_ms(jobs: &[Json]) -> f64 {
    let of_group = |group: &[Json]| ["read", "write"].map(|side| group[0][side]["runtime"].as_f64().unwrap_or(0.0));
    jobs.chunk_by(|a, b| a["groupid"] == b["groupid"]).map(of_group).map(|[read, write]| read.max(write)).sum()
}

/// The time since fio began, which it rounds up to a second.
fn elapsed_ms(jobs: &[Json]) -> Option<f64> {
    jobs.iter()
        .filter_map(|job| job["elapsed"].as_f64())
        .reduce(f64::max)
        .filter(|seconds| *seconds > 0.0)
        .map(|seconds| 1e3 * seconds)
}

/// `new_group` lets groups run together, and fio leaves that option out of its JSON.
fn groups_overlap(jobs: &[Json]) -> bool {
    let has_several_groups = jobs.iter().any(|job| job["groupid"] != jobs[0]["groupid"]);
    has_several_groups && elapsed_ms(jobs).is_some_and(|elapsed_ms| working_ms(jobs) > elapsed_ms)
}

fn has_timed_no_read(job: &Json) -> bool {
    job["read"]["clat_ns"]["mean"].as_f64() == Some(0.0)
}

/// fio writes the options of all [global] sections into one object, where a JSON reader would keep only the last.
fn is_repeated_global_option(text: &str, key: &str) -> bool {
    let mut sections = text.split("\"global options\"").skip(1).filter_map(|rest| rest.split('}').next());
    sections.any(|section| {
        let values: Vec<_> = section.split(&format!("\"{key}\"")).skip(1).map(|rest| rest.split('"').nth(1)).collect();
        values.iter().any(|value| *value != values[0])
    })
}

/// Jobs that ran together. The copies that `numjobs` makes add up to one job at a greater depth.
fn parse_group(name: &str, group: &[Json], global: &Json) -> Result<FioJob, String> {
    let copies = group.iter().map(|job| parse_job(name, job, global)).collect::<Result<Vec<_>, _>>();
    let differs = |job: &Json| job["jobname"] != group[0]["jobname"];
    if group.iter().any(differs) {
        return Err("it ran at the same time as other jobs; run one at a time, or add `stonewall`".into());
    }
    let copies = copies?;
    let iops: f64 = copies.iter().map(|job| job.iops).sum();
    let mean = |time: fn(&FioJob) -> f64| copies.iter().map(|job| job.iops * time(job)).sum::<f64>() / iops;
    let (submission, completion) = (mean(|job| job.submission), mean(|job| job.completion));
    // The depth comes from Little's law, because some engines ignore `iodepth`.
    let depth = (iops * (submission + completion) / 1e9).round().clamp(1.0, 4096.0) as u32;
    Ok(FioJob { iops, submission, completion, depth, ..copies[0].clone() })
}

fn parse_job(name: &str, job: &Json, global: &Json) -> Result<FioJob, String> {
    let option = |key: &str| {
        let value = [&job["job options"][key], &global[key]].into_iter().find(|value| !value.is_null())?;
        Some(value.as_str().map_or(value.to_string(), str::to_lowercase))
    };
    if let Some(error) = job["error"].as_i64().filter(|error| *error != 0) {
        return Err(format!("it failed, with error {error}"));
    }
    let pattern = option("rw").or(option("readwrite")).unwrap_or("read".into());
    let only_reads = option("rwmixread").is_some_and(|share| share == "100")
        || option("rwmixwrite").is_some_and(|share| share == "0");
    let sequential = match pattern.as_str() {
        "read" => true,
        "randread" => false,
        "rw" | "readwrite" | "randrw" if only_reads => pattern != "randrw",
        _ => return Err(format!("it has rw={}; only jobs that do nothing but read can be used", excerpt(&pattern))),
    };
    let is_direct = option("direct").map(|direct| direct == "1" || direct == "true");
    if !is_direct.or(option("buffered").map(|buffered| buffered == "0")).unwrap_or(false) {
        return Err("it needs direct=1, or it measures the kernel's cache".into());
    }
    if let Some(throttle) = THROTTLES.into_iter().find(|key| option(key).is_some_and(|value| value != "0")) {
        return Err(format!("it was throttled by `{throttle}`, so its pace is not the device's"));
    }
    if job["read"].get("lat").is_some() && job["read"].get("lat_ns").is_none() {
        return Err("it is from fio 2; use fio 3".into());
    }
    let number = |pointer: &str, least: f64, most: f64| {
        let found = job.pointer(&format!("/read/{pointer}")).and_then(Json::as_f64);
        let field = pointer.replace('/', ".");
        found
            .filter(|number| (least..=most).contains(number))
            .ok_or(format!("`read.{field}` is missing or out of range"))
    };
    let reads = number("total_ios", 1.0, 1e19)?;
    let bytes = number("io_bytes", 1.0, 1e19)? / reads;
    let asked =
        option("bs").and_then(|size| parse_size(&format!("{}B", size.trim_end_matches('b').to_uppercase())).ok());
    let is_renamed = job["job options"].get("name").is_some_and(|other| *other != job["jobname"]);
    let has_other_sizes = asked.is_some_and(|asked| (bytes / asked as f64 - 1.0).abs() > 0.05);
    // The count can be an expression, such as `$ncpus * 2`.
    let copies = option("numjobs").map_or(1.0, |count| count.parse().unwrap_or(f64::INFINITY));
    // `job_runtime` is the sum over all the jobs that were merged.
    let merged = job["job_runtime"].as_f64().zip(number("runtime", 100.0, 1e19).ok()).map(|(sum, each)| sum / each);
    if let Some(key) = ["bssplit", "bsrange"].into_iter().find(|key| option(key).is_some()) {
        return Err(format!("`{key}` mixes reads of several sizes; give each size a job with `bs`"));
    }
    // fio leaves `group_reporting` out of its JSON when it has no value, so only its effects show.
    if is_renamed || has_other_sizes || merged.is_some_and(|jobs| jobs > copies + 0.5) {
        return Err("`group_reporting` merged it with different jobs; add `stonewall`, or run one at a time".into());
    }
    if has_timed_no_read(job) {
        return Err("it has no latencies; run it without `gtod_reduce` and `disable_clat`".into());
    }
    if bytes > 128.5 * BLOCK_BYTES as f64 {
        return Err("its reads are over 1 MB, which is more than PostgreSQL combines".into());
    }
    if reads < FEW_READS.min(number("iops", 1.0, 1e9)? / 10.0) {
        return Err(format!("it made only {reads} reads"));
    }
    let table = job["read"]["clat_ns"]["percentile"].as_object().into_iter().flatten();
    let mut percentiles: Vec<(f64, f64)> = table.filter_map(|(at, time)| at.parse().ok().zip(time.as_f64())).collect();
    percentiles.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(FioJob {
        name: name.to_owned(),
        sequential,
        blocks: ((bytes / BLOCK_BYTES as f64).round() as u32).max(1),
        bytes,
        depth: 1,
        iops: number("iops", 1.0, 1e9)?,
        submission: number("slat_ns/mean", 0.0, 1e10).unwrap_or(0.0),
        completion: number("clat_ns/mean", 1.0, 1e10)?,
        percentiles,
    })
}
