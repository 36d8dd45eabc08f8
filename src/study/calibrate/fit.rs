//! The course of one fit: from the priors to a machine, and to how well each of its figures is known.

use super::least_squares::Search;
use super::parameters::{
    BANDWIDTH, IOPS, LATENCY, PER_BATCHED_READ, PER_CONCURRENT_READ, Parameter, machine_with, number_of,
};
use super::predict::Predictor;
use super::prepared_run::PreparedRun;
use super::slopes::Residuals;
use super::start::Start;
use super::structure::{Choices, Trait};
use crate::base::error::Result;
use crate::engine::config::Machine;

/// The model errs alike in similar runs, so any number of measurements count as at most this many independent ones.
const INDEPENDENT: f64 = 80.0;
/// A value is settled if the data give it to within a factor of e to this power, and to this share of its prior's width.
const SETTLED: f64 = 0.4;
const NARROWED: f64 = 0.7;
/// The width that holds any other value near its prior.
const HELD: f64 = 0.15;
/// The data rule a prior out if holding the value there costs this much, which is two standard errors.
const REFUTING_COST: f64 = 4.0;
/// A trait is changed, and a cap is believed, only if that lowers the cost by this much and by this share.
const CLEAR_GAIN: f64 = 2.0;
const CLEAR_SHARE: f64 = 0.01;
/// The share for the choice between two kinds of device. Each has its own search, and searches differ by chance.
const CLEAR_SHARE_OF_DEVICES: f64 = 0.05;
/// The steps with one set of slopes, and those that a machine with another trait gets to adapt.
const STEPS: usize = 6;
const TRIAL_STEPS: usize = 3;
/// A round that gains less than this share of the cost is the last, unless the fit explores.
const SMALL_GAIN: f64 = 0.02;
const CONVERGING_ROUNDS: usize = 2;
/// The share under which an exploring fit has stalled, and the damping of the step that it then takes unchecked.
const STALLED_GAIN: f64 = 0.005;
const LEAP_DAMPING: f64 = 2.0;
const EXPLORING_ROUNDS: usize = 9;
/// The turnarounds that are tried, in standard deviations above the prior.
const SLOW_WORKERS: [f64; 5] = [2.0, 2.5, 3.0, 3.5, 4.0];

const WAKE_UPS: [&str; 4] = ["worker_signal", "worker_wakeup", "backend_signal", "backend_wakeup"];

/// Each value is the logarithm of a parameter over its prior.
#[derive(Clone)]
pub struct Fit<'a> {
    parameters: &'a [Parameter],
    pub starts: Vec<Option<Start>>,
    /// It has the traits, and the figures that are not fitted.
    blank: Machine,
    pub search: Search,
    progress: &'a dyn Fn(),
}

impl<'a> Fit<'a> {
    pub fn new(
        parameters: &'a [Parameter],
        starts: Vec<Option<Start>>,
        blank: Machine,
        measurements: usize,
        progress: &'a dyn Fn(),
    ) -> Self {
        let width =
            |(parameter, start): (&Parameter, &Option<Start>)| start.map_or(0.0, |_| libm::log(parameter.spread));
        let widths = parameters.iter().zip(&starts).map(width).collect();
        let weight = (INDEPENDENT / measurements as f64).min(1.0);
        let is_cost = parameters.iter().map(|parameter| parameter.section == "cpu").collect();
        let search = Search::new(widths, is_cost, weight);
        Self { parameters, starts, blank, search, progress }
    }

    /// Runs in which a backend works alone respond smoothly to every cost. Fitting them first keeps the device and the
    /// rows from making up for hand-offs that are still wrong.
    pub fn begun(mut self, predictor: &Predictor) -> Result<Self> {
        // Left free, these would stand in for the spread of the device's latency.
        if !predictor.runs().iter().any(PreparedRun::shows_hand_offs) {
            for n in (0..self.parameters.len()).filter(|n| WAKE_UPS.contains(&self.parameters[*n].key)) {
                self.search.widths[n] = HELD;
            }
        }
        self.converge(&predictor.without_hand_offs())?;
        Ok(self)
    }

    pub fn finished(mut self, predictor: &Predictor, choices: &Choices) -> Result<Self> {
        let lone = predictor.without_hand_offs();
        self.choose_traits(&choices.of_device, |_| Ok(lone.clone()))?;
        self.search.forget_slopes();
        let predictor = &predictor.corrected_for(&self.present_machine())?;
        self.converge(predictor)?;
        self.choose_traits(&choices.of_processes, |_| Ok(predictor.clone()))?;
        // A small miniature is too short to tell one large window of read-ahead from another.
        let by_long_runs = |machine: &Machine| predictor.corrected_for(machine);
        self.choose_traits(&choices.of_kernel, by_long_runs)?;
        // One trait can hide the lack of another.
        let first_choice = self.blank.clone();
        self.choose_traits(&choices.of_device, by_long_runs)?;
        if self.blank != first_choice {
            self.choose_traits(&choices.of_kernel, by_long_runs)?;
        }
        let predictor = &predictor.corrected_for(&self.present_machine())?;
        self.explore(predictor)?;
        self.try_slow_workers(predictor)?;
        self.drop_needless_caps(predictor)?;
        self.hold_unsettled(predictor)?;
        self.explore(predictor)?;
        Ok(self)
    }

    /// `None` if the parameter is not in the fit.
    pub fn value(&self, n: usize) -> Option<f64> {
        value(&self.starts, &self.search.values, n)
    }

    pub fn machine(&self, value: impl Fn(usize) -> Option<f64>) -> Machine {
        machine_with(&self.blank, self.parameters, value)
    }

    fn present_machine(&self) -> Machine {
        self.machine(|n| self.value(n))
    }

    /// Lends the search, with the residuals of the machine at any of its points.
    fn with_search<T>(
        &mut self,
        predictor: &Predictor,
        work: impl FnOnce(&mut Search, Residuals) -> Result<T>,
    ) -> Result<T> {
        let Self { parameters, starts, blank, search, progress, .. } = self;
        work(search, &|logs, mask| {
            progress();
            predictor.residuals(&machine_with(blank, parameters, |n| value(starts, logs, n)), mask)
        })
    }

    fn converge(&mut self, predictor: &Predictor) -> Result<()> {
        self.with_search(predictor, |search, residuals| {
            search.evaluate(residuals)?;
            for _ in 0..CONVERGING_ROUNDS {
                if gain_of_round(search, residuals)? < SMALL_GAIN {
                    break;
                }
            }
            Ok(())
        })
    }

    /// A run's time can jump at some value, as when a worker begins to find the next read waiting. Checked steps stall
    /// at such a cliff, even if all other runs would fit better beyond it. So where the slopes still promise a clear
    /// gain, this follows them unchecked, and in the end returns to the best point that it has seen.
    fn explore(&mut self, predictor: &Predictor) -> Result<()> {
        self.with_search(predictor, |best, residuals| {
            best.evaluate(residuals)?;
            let mut search = best.clone();
            for rounds_left in (0..EXPLORING_ROUNDS).rev() {
                let gain = gain_of_round(&mut search, residuals)?;
                if search.cost() <= best.cost() {
                    *best = search.clone();
                }
                if gain < STALLED_GAIN && rounds_left > 0 {
                    let beyond = search.foresee(LEAP_DAMPING);
                    if beyond.cost() > search.cost() - CLEAR_GAIN {
                        break;
                    }
                    search = beyond;
                    search.evaluate(residuals)?;
                }
            }
            Ok(())
        })
    }

    /// The same after a few steps, in which its values make up for a change.
    fn adapted(&self, predictor: &Predictor) -> Result<Self> {
        let mut adapted = self.clone();
        adapted.with_search(predictor, |search, residuals| {
            search.evaluate(residuals)?;
            search.measure_missing_slopes(residuals)?;
            search.descend(residuals, TRIAL_STEPS)
        })?;
        Ok(adapted)
    }

    fn is_clearly_better_than(&self, other: &Self) -> bool {
        is_clearly_below(self.search.cost(), other.search.cost(), CLEAR_SHARE)
    }

    /// The pace of batches has a prior from the measurements. To be fair, the other device is not charged for its pace either.
    pub fn has_better_device_than(&self, side_by_side: &Self) -> bool {
        let other = &side_by_side.search;
        let other_cost = other.cost() - other.cost_of_prior(PER_CONCURRENT_READ);
        is_clearly_below(self.search.cost(), other_cost, CLEAR_SHARE_OF_DEVICES)
    }

    pub fn serves_in_batches(&self) -> bool {
        self.starts[PER_BATCHED_READ].is_some()
    }

    /// The best of the trials, if it is clearly better than this fit.
    fn clearly_bettered_by(&self, trials: impl Iterator<Item = Result<Self>>) -> Result<Option<Self>> {
        let trials = trials.collect::<Result<Vec<Self>>>()?;
        let best = trials.into_iter().min_by(|a, b| a.search.cost().total_cmp(&b.search.cost()));
        Ok(best.filter(|best| best.is_clearly_better_than(self)))
    }

    /// `predictor_for` gives the predictor by which a machine is judged.
    fn choose_traits<'m>(
        &mut self,
        choices: &[Vec<Trait>],
        predictor_for: impl Fn(&Machine) -> Result<Predictor<'m>>,
    ) -> Result<()> {
        let try_with = |fit: &Self, blank: Machine| {
            let other = fit.with_blank(blank);
            other.adapted(&predictor_for(&other.present_machine())?)
        };
        let before = self.blank.clone();
        if !choices.is_empty() {
            *self = try_with(self, before.clone())?;
        }
        for alternatives in choices {
            let others = alternatives.iter().map(|other| other.given_to(self.blank.clone()));
            let trials = others.filter(|other| *other != self.blank).map(|other| try_with(self, other));
            if let Some(best) = self.clearly_bettered_by(trials)? {
                *self = best;
            }
        }
        // Another scheduler brings other costs into play.
        if self.blank.cpu != before.cpu {
            self.search.forget_slopes();
        }
        Ok(())
    }

    fn with_blank(&self, blank: Machine) -> Self {
        let mut other = Self { blank, ..self.clone() };
        if other.blank.device != self.blank.device {
            (LATENCY..=BANDWIDTH).for_each(|n| other.search.forget_slopes_of(n));
        }
        // Each drive meets only its share of the other reads.
        let sharing = f64::from(other.blank.device.drives) / f64::from(self.blank.device.drives);
        other.starts[PER_CONCURRENT_READ].iter_mut().for_each(|start| start.prior *= sharing);
        other
    }

    /// While the workers keep up with a stream, their pace has no slope to follow. So far slower ones are tried too.
    fn try_slow_workers(&mut self, predictor: &Predictor) -> Result<()> {
        let n = number_of(self.parameters, "worker_turnaround");
        let slower = |deviations: f64| {
            let mut slower = self.clone();
            slower.search.values[n] = deviations * self.search.widths[n];
            slower.with_search(predictor, |search, residuals| search.evaluate(residuals))?;
            Ok(slower)
        };
        if let Some(mut best) = self.clearly_bettered_by(SLOW_WORKERS.into_iter().map(slower))? {
            best.search.forget_slopes();
            best.explore(predictor)?;
            *self = best;
        }
        Ok(())
    }

    /// Timed runs always have a highest rate. That is a cap only if nothing else explains it.
    fn drop_needless_caps(&mut self, predictor: &Predictor) -> Result<()> {
        for cap in [IOPS, BANDWIDTH] {
            if self.starts[cap].is_none_or(|start| start.is_floor) {
                continue;
            }
            let mut uncapped = self.clone();
            uncapped.starts[cap] = None;
            uncapped.search.widths[cap] = 0.0;
            uncapped = uncapped.adapted(predictor)?;
            // Where the cap set the pace, it has hidden how the runs respond to everything else.
            if self.is_clearly_better_than(&uncapped) {
                uncapped.search.forget_slopes();
                uncapped.converge(predictor)?;
            }
            if !self.is_clearly_better_than(&uncapped) {
                *self = uncapped;
            }
        }
        Ok(())
    }

    /// Where the data give only the sum of several values, holding all but one of them settles that one.
    fn hold_unsettled(&mut self, predictor: &Predictor) -> Result<()> {
        // Every profile has a latency, and a cap has no prior but the measurements.
        let can_be_held =
            |n: &usize| self.search.widths[*n] > 0.0 && !self.is_held(*n) && ![LATENCY, IOPS, BANDWIDTH].contains(n);
        let mut untried: Vec<usize> = (0..self.parameters.len()).filter(can_be_held).collect();
        while let Some(vaguest) = self.vaguest_of(&untried) {
            untried.retain(|n| *n != vaguest);
            let mut held = self.clone();
            held.search.widths[vaguest] = HELD;
            held.with_search(predictor, |search, residuals| search.descend(residuals, TRIAL_STEPS))?;
            if held.search.cost() < self.search.cost() + REFUTING_COST {
                *self = held;
            }
        }
        Ok(())
    }

    /// The unsettled value on which the data have least to say.
    fn vaguest_of(&self, values: &[usize]) -> Option<usize> {
        let errors = self.search.errors();
        let narrowing = |n: usize| errors[n] / self.search.widths[n];
        let unsettled = values.iter().copied().filter(|n| errors[*n] > SETTLED || narrowing(*n) > NARROWED);
        unsettled.max_by(|a, b| narrowing(*a).total_cmp(&narrowing(*b)))
    }

    pub fn is_held(&self, n: usize) -> bool {
        self.search.widths[n] == HELD
    }

    pub fn is_settled(error: f64) -> bool {
        error <= SETTLED
    }
}

fn is_clearly_below(cost: f64, other: f64, share: f64) -> bool {
    cost < (1.0 - share) * other - CLEAR_GAIN
}

/// Measures the slopes and steps down them. The gain is a share of the cost.
fn gain_of_round(search: &mut Search, residuals: Residuals) -> Result<f64> {
    let before = search.cost();
    // A cap that did not bind in some run may do so now.
    [IOPS, BANDWIDTH].into_iter().for_each(|cap| search.forget_slopes_of(cap));
    search.measure_slopes(residuals)?;
    search.descend(residuals, STEPS)?;
    Ok(1.0 - search.cost() / before)
}

fn value(starts: &[Option<Start>], logs: &[f64], n: usize) -> Option<f64> {
    let Start { prior, is_floor } = starts[n]?;
    // What a cap costs is its inverse.
    let log = if [IOPS, BANDWIDTH].contains(&n) { -logs[n] } else { logs[n] };
    let log = if is_floor { log.abs() } else { log };
    Some((prior * libm::exp(log)).min(if n == BANDWIDTH { 1e13 } else { 1e9 }))
}
