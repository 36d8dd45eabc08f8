//! Agreement with three large machines. It is checked only if `MANY_CORES` names the folder of their runs.

use crate::support::many_cores::{self, MACHINES, time_errors};
use crate::support::{assert_has, read};

/// The median error and the 90th percentile that the model aims at.
const TARGET: [f64; 2] = [0.12, 0.35];

#[test]
#[ignore = "needs the runs of the large machines"]
fn held_out_tables_meet_the_target_and_the_readme_gives_their_errors() {
    let Some(folder) = many_cores::folder() else { return eprintln!("skipped: MANY_CORES is not set") };
    for machine in MACHINES {
        let [median, p90] = time_errors(&many_cores::held_out(&folder, machine));
        assert!(median <= TARGET[0] && p90 <= TARGET[1], "{machine}: {median} and {p90}");
        let row = format!("`{machine}` | {:.0}% | {:.0}% |", 100.0 * median, 100.0 * p90);
        assert_has(&read("README.md"), &[&row]);
    }
}

/// This says nothing about predictions. It fails when the model has changed and the profiles were not fitted again.
#[test]
#[ignore = "needs the runs of the large machines"]
fn each_built_in_profile_follows_the_runs_that_it_was_fitted_to() {
    let Some(folder) = many_cores::folder() else { return eprintln!("skipped: MANY_CORES is not set") };
    let mut effects = Vec::new();
    for machine in MACHINES {
        let runs = many_cores::fitted(&folder, machine);
        let [median, p90] = time_errors(&runs);
        assert!(median <= TARGET[0] && p90 <= TARGET[1], "{machine}: {median} and {p90}");
        effects.extend(many_cores::effects(&runs));
    }
    let reversed =
        Vec::from_iter(effects.iter().filter(|effect| !effect.has_right_sign()).map(|effect| &effect.change));
    assert!(effects.len() > 400 && 100 * reversed.len() <= 3 * effects.len(), "{reversed:?}");
}
