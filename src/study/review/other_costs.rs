//! Whether a verdict holds with the CPU costs of each real machine that the stock costs were taken from.

use super::case::TimeRatios;
use super::{Case, Change, Ratios, VISIBLE};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::base::settings::{FromValue, Value};
use crate::engine::config::CpuOverrides;
use crate::scenario::Scenario;
use crate::scenario::builtin::{FITTED_PROCESSORS, NOT_STOCK_COSTS};
use crate::study::experiment::{Experiment, Side};
use crate::study::regions::{Reach, Regions, STOCK_MACHINES, Sign};

/// The largest effects, with one machine's costs in place of the stock ones.
pub struct OtherCosts {
    pub machine: &'static str,
    pub win: f64,
    pub loss: f64,
}

impl OtherCosts {
    pub fn change(&self) -> Change {
        Ratios(vec![self.win, self.loss]).change()
    }
}

/// It tries the peaks that count, and the suite's largest wins and losses. There is nothing to try for a user who has
/// named a calibrated machine.
pub fn try_all(experiment: &Experiment, cases: &[Case], regions: &Regions) -> Result<Vec<OtherCosts>> {
    let peaks = regions.wins.iter().chain(&regions.losses).filter(|region| region.counts_in_verdict());
    let of_suite = [Sign::Win, Sign::Loss].map(|sign| largest(cases, sign, Reach::of(experiment).recosted_cases));
    let deciding: Vec<&Scenario> = peaks.map(|region| region.case()).chain(of_suite.concat()).collect();
    if !deciding.iter().any(|case| has_stock_costs(case)) {
        return Ok(Vec::new());
    }
    let try_one = |machine: &'static str| {
        let costs = costs_of(machine, experiment)?;
        let ratios = try_each(deciding.len(), |n| ratios_with(&costs, deciding[n], experiment))?;
        Ok(OtherCosts {
            machine,
            win: ratios.iter().map(|ratios| ratios.own).fold(1.0, f64::min),
            loss: ratios.iter().map(|ratios| ratios.own.max(ratios.clients)).fold(1.0, f64::max),
        })
    };
    FITTED_PROCESSORS.into_iter().map(try_one).collect()
}

/// A case that falls short of a win or a loss may become one.
fn largest(cases: &[Case], sign: Sign, count: usize) -> Vec<&Scenario> {
    let size = |case: &Case| sign.size_of(case.confirmed()).max(libm::log(case.confirmed_for_clients()));
    let mut moved: Vec<&Case> =
        cases.iter().filter(|case| case.counts_in_verdict() && size(case) > libm::log(VISIBLE)).collect();
    moved.sort_by(|a, b| size(b).total_cmp(&size(a)));
    moved.into_iter().take(count).map(|case| &case.scenario).collect()
}

fn has_stock_costs(case: &Scenario) -> bool {
    STOCK_MACHINES.contains(&case.machine.written.as_str())
}

fn costs_of(machine: &str, experiment: &Experiment) -> Result<CpuOverrides> {
    let mut costs = experiment.loader().machine(&machine.into())?.cpu.to_values();
    costs.retain(|key| !NOT_STOCK_COSTS.contains(&key));
    Ok(CpuOverrides::from_value(&Value::Table(costs)))
}

/// A cost that the case itself sets stays.
fn ratios_with(costs: &CpuOverrides, case: &Scenario, experiment: &Experiment) -> Result<TimeRatios> {
    let mut recosted = case.clone();
    if has_stock_costs(case) {
        recosted.cpu = costs.clone();
        recosted.cpu.update(&case.cpu);
    }
    let measured = experiment.point(&recosted).and_then(|point| experiment.measure(&point, &Side::COMPARED, 0));
    Ok(TimeRatios::of(&measured.map_err(|error| experiment.blame(&recosted, 0, error))?))
}
