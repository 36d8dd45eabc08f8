//! Runs cases under the policy alone, until one fails.

use rand::RngExt;

use super::cases::{self, Draw};
use super::{is_fault, run_side};
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::base::random::Seed;
use crate::engine::Detail;
use crate::native::CodeAddress;
use crate::study::coverage::Blocks;
use crate::study::experiment::{Experiment, Side};
use crate::study::frontier::Frontier;
use crate::study::regions::Reach;
use crate::study::simulation::simulate_alone;

/// The share of the cases that vary one which has reached a rare block.
const VARIED: f64 = 0.3;
/// If hardly any case is valid with the user's `--set` keys, the search ends after this many draws for each.
const MOST_DRAWS: u64 = 3;

/// What becomes of a case that the baseline cannot finish either, through a fault of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedFaults {
    Reported,
    /// It is no reason to refuse a verdict on the change.
    Counted,
}

/// A search that has found nothing.
#[derive(Default)]
pub struct Searched {
    pub cases: u64,
    pub shared_faults: u64,
    pub reached: Blocks,
}

enum Ending {
    Finished(Vec<CodeAddress>),
    Invalid,
    SharedFault,
}

/// `progress` is told of `cases` in all.
pub fn search(
    experiment: &Experiment,
    cases: u64,
    seed: u64,
    shared: SharedFaults,
    progress: &dyn Fn(u64),
) -> Result<Searched> {
    if cases == 0 {
        return Ok(Searched::default());
    }
    let (families, seed) = (cases::families(experiment), Seed(seed).named("faults"));
    let (mut searched, mut frontier) = (Searched::default(), Frontier::new(experiment.coverage.changed_blocks()));
    let mut drawn = 0;
    while searched.cases < cases && drawn < MOST_DRAWS * cases {
        let (pioneers, size) =
            (frontier.pioneers(), Reach::of(experiment).fault_generation.min(cases - searched.cases));
        let endings = try_each(size as usize, |number| {
            let random = &mut seed.whole_generator(drawn + number as u64);
            let draw = match pioneers.as_ref().filter(|_| random.random_bool(VARIED)) {
                Some(pioneers) => Draw::varied(pioneers.draw(random), random),
                None => Draw::random(families, random),
            };
            Ok((try_case(experiment, &draw, shared)?, draw))
        })?;
        drawn += size;
        for (ending, draw) in endings {
            match ending {
                Ending::Finished(reached) => frontier.note(&draw, reached),
                Ending::SharedFault => searched.shared_faults += 1,
                Ending::Invalid => continue,
            }
            searched.cases += 1;
            progress(1);
        }
    }
    progress(cases - searched.cases);
    Ok(Searched { reached: frontier.reached(), ..searched })
}

fn try_case(experiment: &Experiment, draw: &Draw, shared: SharedFaults) -> Result<Ending> {
    let Ok(case) = experiment.case_of(&draw.keys()) else { return Ok(Ending::Invalid) };
    let can_run = |point: &_| !experiment.has_server() || experiment.check_can_run(point).is_ok();
    let Some(point) = experiment.point(&case).ok().filter(can_run) else { return Ok(Ending::Invalid) };
    let fails_too = || run_side(experiment, &case, Side::Baseline, Detail::Counters).is_err();
    match simulate_alone(&point, Side::Policy.of(&point.policies), 0, Detail::Counters) {
        Ok(outcome) => Ok(Ending::Finished(outcome.reached)),
        Err(error) if !is_fault(experiment, &case, Side::Policy, &error) => Ok(Ending::Invalid),
        Err(_) if shared == SharedFaults::Counted && fails_too() => Ok(Ending::SharedFault),
        Err(error) => Err(experiment.blame(&case, 0, error).with_fact(FoundBySearch)),
    }
}

/// The fact of an error that only a case of this search has met.
pub struct FoundBySearch;
