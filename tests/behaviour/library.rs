//! What a Rust program can do beyond running a file.

use prefetchsim::settings::{Entries, Layout, Nanos};
use prefetchsim::{Policy, Read, Simulator, Version19, View};

use crate::support::assert_has;

#[derive(Default)]
struct Unchanged(Version19);

impl Policy for Unchanged {
    fn base(&mut self) -> Option<&mut dyn Policy> {
        Some(&mut self.0)
    }
}

#[derive(Default)]
struct Capped(Version19);

impl Policy for Capped {
    fn base(&mut self) -> Option<&mut dyn Policy> {
        Some(&mut self.0)
    }

    fn on_read(&mut self, view: &View, read: Read) -> u32 {
        self.0.on_read(view, read).min(4)
    }
}

#[test]
fn a_policy_that_builds_on_version_19_differs_from_it_only_by_its_own_hooks() {
    let simulator = Simulator::new().with_policy("unchanged", "pg19", Unchanged::default).unwrap();
    let simulator = simulator.with_policy("capped", "pg19", Capped::default).unwrap();
    for name in ["orders", "periodic"] {
        let scenario = &simulator.open(name, &["repeats=1"]).unwrap()[0];
        let runs = simulator.simulate(scenario, &["pg19", "unchanged", "capped"]).unwrap();
        let [built_in, unchanged, capped] = [0, 1, 2].map(|policy| &runs[policy].metrics);
        assert_eq!(format!("{built_in:?}"), format!("{unchanged:?}"), "{name}");
        assert!(capped.mean_distance <= 4.0 && built_in.mean_distance > 4.0, "{name}");
    }
}

#[test]
fn a_changed_field_gives_what_the_same_key_gives() {
    let simulator = Simulator::new();
    let mut scenario = simulator.open("orders", &[]).unwrap().remove(0);
    scenario.main.workload.entries = Entries::Generated(Layout::Random);
    scenario.main.consumer.limit = Some(500);
    scenario.cpu.per_tuple = Some(Nanos(3000));
    let typed = simulator.simulate(&scenario, &["pg19"]).unwrap();
    assert_eq!(typed[0].metrics.rows, 500);

    let written = simulator.run_toml(&scenario.to_toml()).unwrap();
    let same = written.iter().find(|run| run.policy == "pg19").unwrap();
    assert_eq!(typed[0].metrics.elapsed_ms, same.metrics.elapsed_ms);
}

#[test]
fn a_field_out_of_range_is_refused_by_its_key() {
    let simulator = Simulator::new();
    let mut scenario = simulator.open("periodic", &[]).unwrap().remove(0);
    scenario.main.workload.heap.rows_per_page = 0;
    assert_has(&simulator.simulate(&scenario, &["pg19"]).err().unwrap().to_string(), &["rows_per_page"]);
}
