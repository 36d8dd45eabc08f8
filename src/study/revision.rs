//! Ties the model's results to [`MODEL_REVISION`].

use std::sync::Arc;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::experiment::Experiment;
use super::regions::random_cases;
use super::sweep;
use crate::base::parallel::try_each;
use crate::engine::MODEL_REVISION;
use crate::policy::builtin::{BUILTINS, CLAIRVOYANT};
use crate::scenario::builtin::SUITES;
use crate::scenario::{Arguments, Loader, PolicyEntry, Scenario, Sweep, parse};

/// Each revision, with the digest of its results. A line is added for a new revision, and none is ever changed.
const DIGESTS: &[(u32, u64)] = &[
    (2, 0x9b9a_e2e0_589d_e9fb),
    (3, 0xaa93_9e5d_6d0d_92b0),
    (4, 0x76ca_5421_f9e9_7dee),
    (5, 0x81bf_c19e_bc5a_632b),
    (6, 0x4961_acf9_038b_984d),
    (7, 0xad47_dfaf_a7ba_0d13),
    (8, 0x8ced_f80b_d5fb_2cb8),
    (9, 0x46dc_90c4_e9b2_1855),
    (10, 0x252a_288d_9b18_1629),
    (11, 0xe33a_8425_4160_01c0),
    (12, 0xc061_0097_b8e3_0063),
];

const RANDOM_CASES: u64 = 200;

/// Every built-in policy, and every rule key that none of them presets.
fn policies(loader: &Loader) -> Vec<PolicyEntry> {
    let ruled = [
        "{ name = 'a', use = 'pg19', combine_backward = true, recent_blocks = 4, leaf_distance = 2 }",
        "{ name = 'b', use = 'doubling', queue_full = 'reset', give_up = true, ramp = 0.5 }",
        "{ name = 'c', use = 'doubling', queue_full = 'reset-at-once', yield_rule = 'v11' }",
        "{ name = 'd', use = 'doubling', start = 'first-miss', start_distance = 8, bound_veto = 10 }",
    ];
    let arguments = BUILTINS.iter().map(|builtin| builtin.name).chain([CLAIRVOYANT]).chain(ruled);
    arguments.map(|argument| PolicyEntry::from_argument(argument, loader).unwrap()).collect()
}

/// The review's suite under `pg19`, and random cases of the search's under all policies.
fn scenarios(loader: &Arc<Loader>) -> Vec<Sweep> {
    let pg19 = Arguments { policies: vec!["pg19".into()], sets: Vec::new() };
    let experiment = Experiment::new("pg19", "pg19", Vec::new(), loader.clone()).unwrap();
    let groups = parse::suite::load(&[&SUITES[0]], None, &[], false).unwrap().into_iter();
    let suite = groups.map(|group| group.document.parse(&pg19, loader).unwrap());
    let random = random_cases(&experiment, RANDOM_CASES).into_iter().filter_map(|case| {
        let case = Scenario { policies: policies(loader), ..case };
        Sweep::of(&case, loader).ok().filter(|sweep| sweep.point(0).is_ok())
    });
    suite.chain(random).collect()
}

#[test]
fn results_change_only_with_the_model_s_revision() {
    let scenarios = scenarios(&Arc::default());
    let runs = try_each(scenarios.len(), |n| Ok(json!(sweep::run(&scenarios[n])?.runs).to_string())).unwrap();
    let digest = xxh3_64(runs.concat().as_bytes());
    assert!(DIGESTS.is_sorted_by(|earlier, later| earlier.0 < later.0), "a revision has one digest");
    assert!(
        DIGESTS.last() == Some(&(MODEL_REVISION, digest)),
        "the results have changed: set MODEL_REVISION to {0}, and add ({0}, {digest:#018x}) to DIGESTS",
        DIGESTS[DIGESTS.len() - 1].0 + 1
    );
}
