//! The output of `fio --output-format=json`.

use serde_json::Value as Json;

use crate::base::error::excerpt;
use crate::base::units::BLOCK_BYTES;

/// Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct FioJob {
    pub name: String,
    pub sequential: bool,
    pub blocks: u32,
    pub depth: u32,
    pub iops: f64,
    /// Zero for engines that do not time it apart.
    pub submission: f64,
    pub completion: f64,
    /// Each percentile of the completion time.
    pub percentiles: Vec<(f64, f64)>,
}

pub fn parse(root: &Json) -> Result<Vec<FioJob>, String> {
    let jobs = root["jobs"].as_array().filter(|jobs| !jobs.is_empty()).ok_or("it has no `jobs`")?;
    if jobs.windows(2).any(|pair| pair[0]["groupid"] == pair[1]["groupid"]) {
        return Err("its jobs ran at the same time; run one at a time, or add `stonewall`".into());
    }
    let named = |job: &Json| {
        let name = excerpt(job["jobname"].as_str().unwrap_or("fio"));
        parse_job(&name, job, &root["global options"]).map_err(|cause| format!("job `{name}`: {cause}"))
    };
    jobs.iter().map(named).collect()
}

fn parse_job(name: &str, job: &Json, global: &Json) -> Result<FioJob, String> {
    let option = |key: &str| {
        let value = [&job["job options"][key], &global[key]].into_iter().find(|value| !value.is_null())?;
        Some(value.as_str().map_or(value.to_string(), str::to_lowercase))
    };
    let pattern = option("rw").or(option("readwrite")).unwrap_or("read".into());
    if !["read", "randread"].contains(&pattern.as_str()) {
        return Err(format!("it has rw={}; only read and randread can be used", excerpt(&pattern)));
    }
    if !option("direct").is_some_and(|direct| direct == "1" || direct == "true") {
        return Err("it needs direct=1, or it measures the kernel's cache".into());
    }
    if option("numjobs").is_some_and(|jobs| jobs != "1") {
        return Err("it has several processes; use numjobs=1, and iodepth for the depth".into());
    }
    let number = |pointer: &str, least: f64, most: f64| {
        let found = job.pointer(&format!("/read/{pointer}")).and_then(Json::as_f64);
        let field = pointer.replace('/', ".");
        found
            .filter(|number| (least..=most).contains(number))
            .ok_or(format!("`read.{field}` is missing or out of range"))
    };
    let (iops, latency) = (number("iops", 1.0, 1e9)?, number("lat_ns/mean", 1.0, 1e10)?);
    let blocks = number("io_bytes", 1.0, 1e19)? / number("total_ios", 1.0, 1e19)? / BLOCK_BYTES as f64;
    if blocks > 128.5 {
        return Err("its reads are over 1 MB, which is more than PostgreSQL combines".into());
    }
    let table = job["read"]["clat_ns"]["percentile"].as_object().into_iter().flatten();
    let mut percentiles: Vec<(f64, f64)> = table.filter_map(|(at, time)| at.parse().ok().zip(time.as_f64())).collect();
    percentiles.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(FioJob {
        name: name.to_owned(),
        sequential: pattern == "read",
        blocks: (blocks.round() as u32).max(1),
        // By Little's law, which also holds where an engine ignores `iodepth`.
        depth: (iops * latency / 1e9).round().clamp(1.0, 4096.0) as u32,
        iops,
        submission: number("slat_ns/mean", 0.0, 1e10).unwrap_or(0.0),
        completion: number("clat_ns/mean", 1.0, 1e10)?,
        percentiles,
    })
}
