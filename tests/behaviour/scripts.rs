//! Policies in Rhai, and in another crate's Rust.

use prefetchsim::{Policy, Read, Simulator, View};

use crate::support::{Folder, assert_has, number, path};

#[test]
fn the_example_scripts_give_exactly_the_built_ins_results() {
    let sweep = "--set workload.rows=3000 --set workload.rows_per_page=5 --set scan.max_batches=3 \
        --set 'sweep.workload.layout=[\"sequential\", \"random\", \"shuffle\"]' --set 'sweep.cache.heap=[0, 0.9]' \
        --set 'sweep.postgres.io_method=[\"worker\", \"io_uring\", \"sync\"]' --set 'sweep.consumer.restore_every=[700, 9000]'";
    for name in ["doubling", "2d+1", "pg19"] {
        let script = path(&format!("examples/{name}.rhai"));
        for case in ["orders", sweep] {
            let results = Folder::new().json(&format!("run {case} --policy {name} --policy '{script}'"));
            for pair in results["runs"].as_array().unwrap().chunks(2) {
                assert_eq!(pair[0]["metrics"], pair[1]["metrics"], "{name} at {}", pair[0]["params"]);
            }
        }
    }
}

#[test]
fn a_scripts_parameter_can_be_swept() {
    let script = path("examples/slow-decay.rhai");
    let results = Folder::new().json(&format!("run periodic --policy '{script}' --set 'sweep.policy.every=[1, 64]'"));
    let distance = |n: usize| number(&results["runs"][n]["metrics"]["lookahead_distance"]);
    assert!(distance(0) < 1.1 && distance(1) > 50.0);
}

#[test]
fn a_script_can_make_each_of_the_other_decisions() {
    let case =
        "run -s workload.layout=shuffle -s workload.rows_per_page=21 -s postgres.direct_io=on -s scan.max_batches=4";
    for (script, keys) in [
        ("fn should_start(s) { s.entries >= 10 }", "start = { after_items = 10 }"),
        ("fn on_queue_full(s) { \"reset\" }", "queue_full = 'reset'"),
        ("fn should_yield(s) { s.batches_ahead >= 2 }", "yield_rule = 'v10'"),
        ("fn on_in_flight(s) { \"attach\" }", "in_flight = 'attach'"),
    ] {
        let folder = Folder::new();
        folder.write("a.rhai", script).write("b.toml", format!("use = 'doubling'\n{keys}"));
        let runs = &folder.json(&format!("{case} -p a.rhai -p b.toml -p doubling"))["runs"];
        assert_eq!(runs[0]["metrics"], runs[1]["metrics"], "{script}");
        assert_ne!(runs[0]["metrics"], runs[2]["metrics"], "{script}");
    }
}

#[test]
fn a_script_pays_for_reading_the_clock() {
    let folder = Folder::new();
    folder.write("timed.rhai", "fn on_read(s) { if s.now >= 0 { s.inherited } else { 1 } }");
    let runs = &folder.json("run periodic -p timed.rhai -p doubling -s cpu.clock_read=1us")["runs"];
    let cpu = |n: usize| number(&runs[n]["metrics"]["prefetch_cpu_ms"]);
    assert!((cpu(0) - cpu(1) - 3.004).abs() < 1e-9);
}

#[test]
fn a_broken_script_is_stopped_with_its_line_and_the_cause() {
    for (second_line, cause) in [
        ("fn on_read(s) { loop {} }", "endless loop"),
        ("fn on_read(s) { let sum = 0; for n in 0..9000 { sum += n } sum }", "operations a call"),
        ("fn on_read(s) { on_read(s) }", "overflow"),
        ("fn on_read(s) { s.distance * 9223372036854775807 * 2 }", "overflow"),
        ("fn on_read(s) { 1 / (s.distance - 1) }", "zero"),
        ("fn on_read(s) { s.distnace }", "did you mean `distance`?"),
        ("fn on_raed(s) { 1 }", "did you mean `on_read`?"),
        ("fn on_read(s) { this.count += 1; 1 }", "`this.count` is not declared"),
        ("fn on_read(s) { \"far\" }", "must return a whole number"),
        ("fn on_miss(s) { print(\"on_miss\"); 1 } /* on_miss */", "did you mean `on_read`?"),
        ("const PARAMS = #{ k: 3 }; fn on_hit(s) { PARAMS.k }", "use `this.FIELD`"),
        ("const LIST = [1]; fn on_hit(s) { LIST[0] += 1; 1 }", "is a constant"),
        ("fn on_read(s) { if s.read_time > \"50us\" { 9 } else { 1 } }", "write 50000"),
        ("fn on_hit(s) { if s.waited { 9 } else { 1 } }", "only in `on_read`"),
        ("fn on_read(s) { s.distance = 4; 1 }", "cannot be set"),
        ("fn on_read(s) { s.distance += 4; 1 }", "cannot be set"),
        ("fn on_read(s) { s[\"distance\"] }", "write `s.distance`"),
        ("fn on_mis(s) { print(`${#{ a: 1 }} on_mis`); '\"'; 1 } /* /* */ on_mis */", "unknown hook"),
        ("fn on_read(s) { print(`${1}`); if s.read_time > `50us` { 9 } else { 1 } }", "write 50000"),
        ("fn on_read(s) { Fn(\"abs\").curry(1); 1 }", "curry"),
        ("fn distance(s) { s.distance + 1 }", "unknown hook"),
        ("fn ahead(s) { let ahead = #{ ahead: 2 }; ahead.ahead }", "unknown hook"),
        ("fn on_read(s) { -1 }", "must return a whole number"),
        ("fn on_read(s) { 2 * s.distance; ; let x = 1; }", "returned nothing"),
        ("fn on_read(s) { let text = \"x\"; loop { text += text } }", "too large"),
        ("fn on_read(s) { timestamp(); 1 }", "no real clock"),
        ("fn on_read(s) { sleep(100); 1 }", "no real clock"),
        ("import \"other\" as other;", "import"),
        ("const BASE = \"dubling\";", "did you mean `doubling`?"),
        ("fn on_read(s) { 2 * }", "Unexpected"),
    ] {
        let folder = Folder::new();
        folder.write("idea.rhai", format!("// An idea.\n{second_line}\n")).write("other.rhai", "");
        folder.refuses("run orders --policy idea.rhai", &["idea.rhai:2:", cause]);
    }
}

#[test]
fn a_policy_from_another_crate_gets_the_same_review() {
    struct PlusOne;
    impl Policy for PlusOne {
        fn on_read(&mut self, view: &View, _: Read) -> u32 {
            2 * view.distance() + 1
        }
    }
    let review = Simulator::new().with_policy("mine", "doubling", || PlusOne).unwrap().review("mine", "2d+1").unwrap();
    assert_eq!(review.answers().len(), 8);
    assert_eq!(review.verdict(), "same");
    assert_has(&review.text(), &["Verdict: the same", "The geometric mean is 1.00x"]);
    assert_has(&review.html().unwrap(), &["<title>Design review: mine against 2d+1</title>"]);
}

#[test]
fn a_field_may_share_its_name_with_a_constant_or_a_helper() {
    let script = "const START = 4; const STATE = #{ START: 0 };
        fn distance(n) { 2 * n } fn one() { 1 } fn twice(n) { 2 * n }
        fn on_read(s) { this.START = START; distance(s.distance) * one() * [1].map(twice)[0] / 2 }";
    let runs = Folder::new().write("mine.rhai", script).json("run orders -p mine.rhai -p doubling")["runs"].take();
    assert_eq!(runs[0]["metrics"]["stream_waits"], runs[1]["metrics"]["stream_waits"]);
}
