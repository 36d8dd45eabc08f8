//! Predictions from a plan alone, against what real servers then took. `docs/validation.md` has the figures.

use std::path::Path;

use crate::support::diagnoses::{Change, Ranges};
use crate::support::queries::profile_without;

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_prefetchsim"))
}

#[track_caller]
fn assert_ranges_hold(file: &str, machine: impl Fn(&str) -> Option<String> + Sync) {
    let Ranges { count, holding, median_span } = Ranges::of(program(), file, machine);
    assert!(count > 15 && 5 * holding >= 4 * count, "{holding} of {count} ranges hold");
    // A range can hold by being useless.
    assert!(median_span <= 4.0, "{median_span}");
}

#[test]
fn the_ranges_hold_on_a_held_out_machine() {
    assert_ranges_hold("second/timings.csv", |_| None);
}

#[test]
fn the_ranges_hold_for_a_held_out_table_on_a_named_machine() {
    assert_ranges_hold("second/timings.csv", |table| Some(profile_without("second-vm", table)));
}

/// This and the next test guard against regressions. Their data shaped the rules, so they show no accuracy.
#[test]
fn the_ranges_still_hold_on_the_runs_that_their_width_was_fitted_to() {
    assert_ranges_hold("timings.csv", |_| None);
}

#[test]
fn the_likeliest_times_are_still_near_for_the_statements_that_the_rules_were_written_from() {
    let changes = Change::all(program());
    let offered = changes.iter().filter(|change| change.predicted_speed_up.is_some()).count();
    let near = changes.iter().filter(|change| change.is_near()).count();
    assert!(offered > 54 && 5 * near >= 4 * offered, "{near} of {offered}");
    assert!(!changes.iter().any(Change::is_false_promise));
}
