//! The rule on replacing files, for every command that writes.

use crate::support::{Folder, path, succeed};

const SUITE: &str = "[[group]]\nname = 'g'\nquestion = 2\nworkload = { layout = 'random', rows = 300 }";

fn commands() -> Vec<(String, &'static [&'static str])> {
    let plan = path("tests/data/inputs/plan-clean.txt");
    vec![
        (
            "run -p pg19 --out o".into(),
            &["o/results.csv", "o/results.json", "o/results.off.json", "o/timeline.png", "o/breakdown.svg"],
        ),
        ("run -p pg19 -s workload.rows=300 --perfetto t.json".into(), &["t.json"]),
        (
            "review doubling --suite s.toml --hunt-cases 10 --out o".into(),
            &["o/review.html", "o/review.txt", "o/review.json", "o/worst.toml"],
        ),
        ("hunt doubling --cases 10 --out o".into(), &["o/worst.toml"]),
        ("threshold -p doubling --period 4 --out o".into(), &["o/thresholds.json", "o/thresholds.png"]),
        ("tune fixed --param distance=1..2 --suite s.toml --out o".into(), &["o/tune.json", "o/tune.svg"]),
        (format!("calibrate '{plan}' --out m.toml --plots o"), &["m.toml", "o/calibration.png"]),
        (format!("diagnose '{plan}' --out o"), &["o/scan-1-layout-1.toml"]),
    ]
}

#[test]
fn a_user_s_file_is_replaced_only_with_the_flag_and_ours_at_any_time() {
    for (line, files) in commands() {
        let folder = Folder::new();
        folder.write("s.toml", SUITE);
        for file in files {
            folder.write(file, "mine").refuses(&line, &[file, "--overwrite"]);
            assert_eq!(folder.read(file), "mine");
            std::fs::remove_file(folder.path(file)).unwrap();
        }
        files.iter().for_each(|file| _ = folder.write(file, "mine"));
        folder.run(&format!("{line} --overwrite"));
        assert!(files.iter().all(|file| std::fs::read(folder.path(file)).unwrap() != b"mine"), "{line}");
        folder.run(&line);
    }
}

#[test]
fn an_input_is_never_replaced() {
    let folder = Folder::new();
    folder.write("o/results.csv", "1\n2\n").write("my.toml", "seed = 2").write("o/worst.toml", "use = 'doubling'");
    folder.write("plan", crate::support::read("tests/data/inputs/plan-clean.txt"));
    for line in [
        "run -s workload.path=o/results.csv --out o",
        "run my.toml --perfetto ./o/../my.toml",
        "hunt o/worst.toml --out o",
        "calibrate plan --out plan",
    ] {
        folder.refuses(&format!("{line} --overwrite"), &["it is an input"]);
    }
}

#[test]
fn an_edited_file_is_the_user_s_and_stale_ones_of_ours_go() {
    let (folder, review) = (Folder::new(), "review doubling --suite s.toml --out o --hunt-cases");
    folder.write("s.toml", SUITE).run(&format!("{review} 10"));
    folder.write("o/.prefetchsim-partial-a1B2c3", "half").run(&format!("{review} 0"));
    assert_eq!(folder.list("o"), ["review.html", "review.json", "review.txt"]);
    folder
        .write("o/review.txt", format!("Hi all,\n{}", folder.read("o/review.txt")))
        .refuses(&format!("{review} 0"), &["review.txt"]);
}

#[test]
fn what_another_command_or_the_user_left_in_the_folder_stays() {
    let folder = Folder::new();
    folder.write("s.toml", SUITE).write("o/.partial-backup", "mine").run("hunt pg19 --cases 10 --out o");
    let hunted = folder.read("o/worst.toml");
    folder.run("review yield --suite s.toml --hunt-cases 0 --out o");
    assert_eq!((folder.read("o/worst.toml"), folder.read("o/.partial-backup")), (hunted, "mine".into()));
}

#[test]
fn a_read_only_file_is_neither_replaced_nor_removed() {
    let (folder, review) = (Folder::new(), "review doubling --suite s.toml --out o --hunt-cases");
    folder.write("s.toml", SUITE).run(&format!("{review} 10"));
    succeed(&mut folder.shell("chmod a-w o/worst.toml"));
    folder.refuses(&format!("{review} 10 --overwrite"), &["worst.toml", "read-only"]);
    folder.run(&format!("{review} 0"));
    assert!(folder.path("o/worst.toml").exists());
}

/// Even root cannot make a file in /proc. A refusal after the work would name a file instead of the folder.
#[cfg(target_os = "linux")]
#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_work() {
    for (line, _) in commands() {
        let line = line.replace("--out o", "--out /proc").replace("t.json", "/proc/t.json");
        let line = line.replace("m.toml", "/proc/m.toml");
        Folder::new().write("s.toml", SUITE).refuses(&line, &["/proc: no file can be written there"]);
    }
}

#[test]
fn a_run_that_failed_on_a_script_can_be_repeated_into_its_folder() {
    let (folder, line) = (Folder::new(), "run orders -p idea.rhai --out o");
    folder.write("idea.rhai", "fn on_read(s) { s.distnce }").refuses(line, &["distnce"]);
    folder.write("idea.rhai", "fn on_read(s) { s.distance }").run(line);
}

#[test]
fn a_range_that_cannot_give_its_steps_says_so() {
    Folder::new().refuses("run -s 'sweep.postgres.io_workers={from=1,to=4,steps=9}'", &["only 4 distinct values"]);
}

#[test]
fn two_outputs_may_not_share_a_file() {
    let plan = path("tests/data/inputs/plan-clean.txt");
    for line in [
        "run --out o --perfetto o/../o/results.json",
        "run --out o --perfetto o/timeline.svg",
        &format!("calibrate '{plan}' --plots o --out ./o/calibration.svg"),
        &format!("calibrate '{plan}' --plots o --out o"),
    ] {
        Folder::new().refuses(line, &["two outputs"]);
    }
}

#[test]
fn one_kind_of_output_does_not_replace_another_unasked() {
    let (folder, plan) = (Folder::new(), path("tests/data/inputs/plan-clean.txt"));
    folder.run("run -p off --out o");
    folder.run(&format!("calibrate '{plan}' --out m.toml"));
    folder.run("hunt doubling --cases 10 --out hunted");
    folder.run(&format!("calibrate '{plan}' --out fitted/worst.toml"));
    folder.write("suite.toml", SUITE).run("review doubling --suite suite.toml --hunt-cases 10 --out reviewed");
    for line in [
        "run --perfetto o/results.json",
        "run --perfetto m.toml",
        "hunt doubling --cases 10 --out fitted",
        "hunt doubling --cases 10 --out reviewed",
        "review doubling --suite suite.toml --out hunted",
        &format!("calibrate '{plan}' -o o/results.csv"),
        &format!("calibrate '{plan}' -o hunted/worst.toml"),
    ] {
        folder.refuses(line, &["another kind", "--overwrite"]);
    }
    folder
        .write("t.json", r#"{"format": "pem", "fingerprint": "ab"}"#)
        .refuses("run --perfetto t.json", &["did not write it"]);
    folder.write("csv.json", folder.read("o/results.csv")).refuses("run --perfetto csv.json", &["did not write it"]);
}

#[test]
fn a_name_that_no_file_can_have_is_refused_before_the_work() {
    let folder = Folder::new();
    folder.write("fails.rhai", "fn on_read(s) { s.distnce }");
    folder.refuses("run orders -p fails.rhai --perfetto new/", &["names a folder"]);
    folder.refuses(&format!("run orders -p fails.rhai --perfetto {}", "x".repeat(300)), &["cannot be written"]);
}

#[test]
fn a_link_stays_and_the_file_that_it_leads_to_is_written() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("kept/steps.json", folder.path("link.json")).unwrap();
    for policy in ["off", "pg19"] {
        folder.run(&format!("run orders -p {policy} --perfetto link.json"));
        assert!(folder.path("link.json").is_symlink() && folder.read("kept/steps.json").contains(policy));
    }
}

#[test]
fn an_edit_anywhere_in_any_output_makes_it_the_user_s() {
    for (line, files) in commands() {
        let folder = Folder::new();
        folder.write("s.toml", SUITE).run(&line);
        for file in files {
            let written = std::fs::read(folder.path(file)).unwrap();
            // A space leaves each format readable where it can.
            for at in [1, written.len() / 2, written.len()] {
                let edited = [&written[..at], b" ", &written[at..]].concat();
                folder.write(file, &edited).refuses(&line, &[file, "--overwrite"]);
                assert_eq!(std::fs::read(folder.path(file)).unwrap(), edited);
            }
            folder.write(file, written);
        }
        folder.run(&line);
    }
}

#[test]
fn an_edited_plot_outlives_the_results_that_it_showed() {
    let folder = Folder::new();
    folder.run("run -p off --out o");
    let edited = folder.read("o/breakdown.svg").replace("where the time goes", "my title");
    folder.write("o/breakdown.svg", &edited).run("run -p off -s sweep.seed=[1,2] --out o --overwrite");
    assert_eq!(folder.read("o/breakdown.svg"), edited);
    assert!(!folder.path("o/histogram.svg").exists());
}

#[test]
fn a_private_file_stays_private_when_it_is_replaced() {
    let script =
        "run() { prefetchsim run -p off --perfetto t.json > /dev/null; }; run; chmod 600 t.json; run; ls -l t.json";
    assert!(succeed(&mut Folder::new().shell(script)).starts_with("-rw-------"));
}
