//! `review` and `hunt` find what the thread found.

use serde_json::Value as Json;

use crate::support::{Folder, assert_has, assert_near, errors, number, read, succeed};

/// The built-in suite's groups for these questions, which keeps a test short.
fn part_of_suite(questions: &[u32]) -> String {
    let suite = read("scenarios/suite.toml");
    let groups =
        suite.split("[[group]]").filter(|group| questions.iter().any(|n| group.contains(&format!("question = {n}\n"))));
    groups.map(|group| format!("[[group]]{group}")).collect()
}

pub fn review(arguments: &str, questions: &[u32]) -> Json {
    Folder::new()
        .write("suite.toml", part_of_suite(questions))
        .json(&format!("review {arguments} --suite suite.toml --hunt-cases 0"))
}

#[track_caller]
fn assert_weak(review: &Json, question: usize, parts: &[&str]) {
    let answer = &review["answers"][question - 1];
    assert_eq!(answer["passed"], false, "{answer}");
    assert_has(answer["summary"].as_str().unwrap(), parts);
}

/// The first policy's time over the second's. With clients, who must be equal, it is that of the last to end.
pub fn ratio(results: &str) -> f64 {
    let runs = &serde_json::from_str::<Json>(results).unwrap()["runs"];
    let last = |run: &Json| {
        let backends = run["clients"].as_array().into_iter().flatten().chain([run]);
        backends.map(|backend| number(&backend["metrics"]["elapsed_ms"])).fold(0.0, f64::max)
    };
    last(&runs[0]) / last(&runs[1])
}

#[test]
fn doubling_collapses_and_2d_plus_1_only_moves_the_threshold() {
    let doubling = review("doubling", &[2, 3, 4]);
    assert_weak(&doubling, 2, &["collapsed distance"]);
    assert_weak(&doubling, 3, &["collapses", "Without a cold start it does so at one miss in 2."]);
    assert_weak(&doubling, 4, &["it wastes", "early stop at a high concurrency"]);
    assert_weak(&review("2d+1", &[3]), 3, &["collapses", "Without a cold start it does so at one miss in 3."]);
}

#[test]
fn yielding_starves_a_long_correlated_scan() {
    assert_weak(&review("yield", &[2]), 2, &["Through yielding", "long correlated scan"]);
}

#[test]
fn an_immediate_start_slows_short_queries() {
    assert_weak(
        &review("'{use=\"doubling\", start=\"immediately\"}'", &[1]),
        1,
        &["short cold quer", "slower than no prefetching"],
    );
}

#[test]
fn a_review_writes_its_reports_and_its_commands_reproduce_its_ratios() {
    let folder = Folder::new();
    let text = folder.run("review 2d+1 --out review --hunt-cases 100");
    let files =
        ["against-off.toml", "loss-1.toml loss-2.toml", "review.html review.json review.txt win-1.toml", "worst.toml"];
    assert_has(&folder.list("review").join(" "), &files);
    assert_has(&text, &["prefetchsim measure", "--server CHANGED/bin", "Against no prefetching"]);
    assert_eq!(Some(&*text), folder.read("review/review.txt").split("Written by prefetchsim").next());
    assert!(text.lines().all(|line| line.chars().count() <= 72), "{text}");
    assert_has(
        &text.lines().take(30).collect::<Vec<_>>().join("\n"),
        &["Verdict: ", "Largest win:", "Largest loss:", "other seeds", "The cause is"],
    );
    let review: Json = serde_json::from_str(&folder.read("review/review.json")).unwrap();
    assert!(review["cases"].as_array().unwrap().len() > 300);
    assert_near(ratio(&folder.run("run review/loss-2.toml -f json")), number(&review["losses"][1]["ratio"]), 1e-12);
    for shown in [&review["losses"][0], &review["wins"][0], &review["hunt"]] {
        let command = format!("{} --format json", shown["command"].as_str().unwrap());
        assert_near(ratio(&succeed(&mut folder.shell(&command))), number(&shown["ratio"]), 1e-12);
    }
}

#[test]
fn the_verdict_is_on_the_change_and_shared_weaknesses_stand_apart() {
    let folder = Folder::new();
    folder.write("same.rhai", "const BASE = \"pg19\";\nfn on_read(s) { s.inherited }");
    let same = folder
        .write("suite.toml", part_of_suite(&[1, 8]))
        .json("review same.rhai --suite suite.toml --hunt-cases 0 --set machine=ebs-gp3 --out review");
    assert!(
        same["verdict"] == "same"
            && same["answers"].as_array().unwrap().iter().all(|answer| answer["change"] == "same")
    );
    assert!(same["cases"][0]["command"].as_str().unwrap().contains("machine=ebs-gp3"));
    assert_has(&folder.read("review/review.txt"), &["fn on_read(s) { s.inherited }", "No change for"]);
    assert_has(&folder.read("review/review.html"), &["Weaknesses that pg19 shares"]);
    let against_off = review("pg19 --baseline off", &[1, 8]);
    assert_eq!([&against_off["verdict"], &against_off["answers"][7]["change"]], ["trade-off", "worse"]);
}

#[test]
fn a_suite_can_be_replaced_and_a_regression_fails_the_command() {
    let folder = Folder::new();
    folder.write(
        "suite.toml",
        "[[group]]\nname = 'mine'\nquestion = 2\nworkload = { layout = 'miss-pattern', period = 8 }",
    );
    let review = |pair: &str| format!("review {pair} --suite suite.toml --hunt-cases 0 --max-regression 5%");
    let failed = folder.command(&review("doubling --baseline pg19")).output().unwrap();
    assert_eq!(failed.status.code(), Some(1));
    assert_has(&errors(&failed), &["regression over 5%", "mine"]);
    let extended = folder.json(&(review("pg19 --baseline doubling") + " --add-suite suite.toml"));
    assert_eq!(extended["cases"].as_array().unwrap().len(), 2);
}

#[test]
fn a_hunt_finds_each_rules_bad_case_and_run_reproduces_it() {
    for (pair, least) in [("doubling -b no-decay", 3.0), ("2d+1 -b no-decay", 3.0), ("no-decay -b off", 1.2)] {
        let folder = Folder::new();
        let worst = folder.json(&format!("hunt {pair} --cases 600 --out hunt"));
        assert!(number(&worst["ratio"]) >= least && worst["lucky_seed"] == false, "{worst}");
        assert_near(ratio(&folder.run("run hunt/worst.toml --format json")), number(&worst["ratio"]), 1e-12);
    }
}

#[test]
fn a_hunt_is_the_same_on_any_number_of_threads() {
    let hunt = |jobs: u32| Folder::new().run(&format!("hunt yield --cases 150 --seed 7 --jobs {jobs}"));
    assert_eq!(hunt(1), hunt(3));
}

#[test]
fn the_cache_of_runs_never_changes_a_review() {
    let folder = Folder::new();
    let suite = "[[group]]\nname = 'g'\nquestion = 8\nmachine = 'disk.toml'\nworkload.path = 'trace.csv'
        client = [{ policy = 'client.rhai', workload = { path = 'other.csv' } }]";
    let script = |distance: u32| format!("fn should_start(s) {{ true }}\nfn on_read(s) {{ {distance} }}");
    let trace = |step: u32| String::from_iter((0..300).map(|n| format!("{}\n", n * step % 1000)));
    let disk = |latency: &str| format!("[device]\nlatency = '{latency}'\nqueue_depth = 4");
    let review = |flags: &str| {
        let line = format!("review idea.rhai --baseline base.rhai --suite suite.toml --hunt-cases 10 -f json {flags}");
        succeed(folder.command(&line).env("XDG_CACHE_HOME", folder.path("cache")))
    };
    folder.write("suite.toml", suite).write("disk.toml", disk("1ms"));
    folder.write("trace.csv", trace(37)).write("other.csv", trace(41));
    ["idea.rhai", "base.rhai", "client.rhai"].iter().for_each(|name| _ = folder.write(name, script(2)));
    let mut last = review("--no-cache");
    assert!(!folder.path("cache").exists());
    assert_eq!([review(""), review("")], [&*last; 2]);
    assert_eq!(folder.list("cache/prefetchsim"), ["runs.txt"]);
    for (name, text) in [
        ("idea.rhai", script(9)),
        ("base.rhai", script(5)),
        ("client.rhai", script(30)),
        ("trace.csv", trace(1)),
        ("other.csv", trace(2)),
        ("disk.toml", disk("2ms")),
        ("suite.toml", format!("{suite}\npostgres.direct_io = true")),
    ] {
        folder.write(name, text);
        let fresh = review("--no-cache");
        assert!(fresh != last && review("") == fresh, "after a change of {name}");
        last = fresh;
    }
}

#[test]
fn a_cache_folder_that_cannot_be_written_only_gives_a_warning() {
    let folder = Folder::new();
    folder.write("cache", "").write("one.toml", "[[group]]\nname = 'g'\nquestion = 1\nworkload.rows = 500");
    let mut review = folder.command("review doubling --suite one.toml --hunt-cases 0");
    let output = review.env("XDG_CACHE_HOME", folder.path("cache")).output().unwrap();
    assert!(output.status.success());
    assert_has(&errors(&output), &["warning: the cache of runs is not kept", "--no-cache"]);
}
