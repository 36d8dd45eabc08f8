//! A plan means the same in whatever it travels, or is refused with the cause.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde_json::{Value as Json, json};

use super::Answer;
use crate::support::{Folder, assert_has, errors, number, path, read};

type Draws = rand::rngs::Xoshiro256PlusPlus;

#[test]
fn logs_exports_and_mails_give_their_statements() {
    for (name, statements, ms, blocks, table) in [
        ("30-compose-logs.log", 1, 775.0, 766.0, "shipments"),
        ("31-jsonlog-json.log", 2, 307.0, 248.0, "readings"),
        ("32-csvlog-yaml.csv", 2, 222.0, 134.0, "shipments"),
        ("33-cloudwatch.json", 2, 367.0, 245.0, "readings"),
        ("34-prose-before.txt", 1, 324.0, 295.0, "readings"),
        ("35-actual-cost.log", 2, 617.0, 577.0, "shipments"),
        ("44-markdown-escapes.md", 1, 375.0, 391.0, "readings"),
        ("45-rows-as-json.json", 1, 635.0, 482.0, "readings"),
        ("48-journalctl.log", 1, 755.0, 704.0, "shipments"),
    ] {
        let answer = Answer::of_plan(name);
        assert_eq!(answer.page.matches(" blocks read --").count(), statements, "{name}");
        assert_eq!((number(&answer.json["measured_ms"]).round(), number(&answer.json["blocks_read"])), (ms, blocks));
        let (node, _, its_blocks) = answer.main_part();
        assert_eq!((node, its_blocks), (format!("Index Scan on {table}").as_str(), blocks), "{name}");
    }
}

#[test]
fn damage_that_is_ambiguous_is_named() {
    let file = |name: &str| read(&format!("tests/data/plans/{name}"));
    let join = file("42-indexscan-off-lateral.txt");
    let changed = |change: fn(&str) -> &str| Vec::from_iter(join.lines().map(change)).join("\n");
    for (text, cause) in [
        (file("46-one-line.txt"), "line 1: the plan has lost its line breaks"),
        (file("47-terminal-wrap.txt"), "narrow terminal"),
        (join.replace("hit=17 read=569", "hit=17 read=56\n9"), "line 7: `9` is out of place"),
        (changed(str::trim), "lost its indentation"),
        (Vec::from_iter(join.lines().rev()).join("\n"), "out of order"),
        (file("33-cloudwatch.json")[..600].into(), "the JSON is damaged"),
        (file("32-csvlog-yaml.csv").replacen("  Plan Rows", " Plan Rows", 1), "line 10: the YAML is damaged"),
    ] {
        Folder::new().write("plan", text).refuses("diagnose plan", &[cause]);
    }
}

#[test]
fn the_rows_that_a_program_prints_are_a_plan() {
    let plan = read("tests/data/plans/36-slow-to-plan.txt");
    for (before, after) in [("('", "',)"), ("  { 'QUERY PLAN': '", "' },"), ("", "<br>")] {
        assert_eq!(figures(&each_line(&plan, |_, line| format!("{before}{line}{after}"))), figures(&plan), "{before}");
    }
}

#[test]
fn the_totals_of_another_run_are_not_the_plan_s() {
    let plan = read("tests/data/plans/41-patched-no-io.txt");
    let without_totals: String = plan.split_inclusive('\n').take(5).collect();
    let other = "\nThe second run, whose plan I lack, ended with\nSettings: effective_io_concurrency = '1'\nExecution Time: 500 ms\n";
    for text in [plan, without_totals] {
        assert_eq!(figures(&(text.clone() + other)), figures(&text));
    }
}

#[test]
fn a_quoted_name_in_a_log_does_not_make_a_table_of_it() {
    let log = read("tests/data/plans/35-actual-cost.log") + "STATEMENT:  select 1;\"duration: x\"\n";
    assert_has(&Answer::of_text(&log, "").page, &["and 803 group by depot;"]);
}

#[test]
fn one_damaged_statement_does_not_take_the_others_with_it() {
    let log = read("tests/data/plans/35-actual-cost.log").repeat(3).replacen("rows=596.00 loops=1)", "", 1);
    let folder = Folder::new();
    let output = folder.write("log", log).command("diagnose log").output().unwrap();
    assert_has(&errors(&output), &["log: line 11", "left out"]);
    assert_has(&String::from_utf8_lossy(&output.stdout), &["5 statements of 2 shapes"]);
}

#[test]
fn a_file_that_is_refused_for_damage_is_told_where_that_is() {
    let without_buffers = "Seq Scan on t (actual time=0.1..9.0 rows=5 loops=1)\n";
    let intact = format!("{without_buffers}  Buffers: shared read=1900\n");
    let log = [without_buffers.repeat(11), intact.replace("1900", "1,900"), intact].concat();
    let output = Folder::new().write("log", log).command("diagnose log").output().unwrap();
    assert_has(&errors(&output), &["error: log: line 13", "`1,900` is not a number"]);
}

#[test]
fn a_log_is_told_which_settings_of_auto_explain_it_lacks() {
    let entry =
        "LOG:  duration: 9.1 ms  plan:\n\tQuery Text: select 1\n\tSeq Scan on t  (cost=0.00..9.00 rows=1 width=4)";
    let without_buffers = format!("{entry} (actual time=0.1..9.0 rows=5 loops=1)");
    for log in [entry, &without_buffers, "LOG:  duration: 9.1 ms  statement: select 1"] {
        Folder::new()
            .write("log", log)
            .refuses("diagnose log", &["auto_explain.log_analyze", "auto_explain.log_buffers"]);
    }
}

/// `#` stands for a number that changes from line to line.
const PREFIXES: [&str; 12] = [
    "> ",
    ">> > ",
    "-- ",
    " * ",
    "db-1  | ",
    "#:",
    "   #\t",
    "Dec 30 23:09:# host postgres[4412]: ",
    "Jan  5 01:02:03 h pg[77]: [5-#] #011",
    "2026-12-30T23:09:09.#Z stderr F ",
    "[pod/pg-0/postgres] ",
    "NOTICE:  ",
];
const PROSE: [&str; 9] = [
    "Hello,\n\nthe query below is slow.",
    "The line with (actual time=...) worries me (see below",
    "It says \"read\", and I don't know why: is it the \"disk?",
    "Index Scan is what I expected.",
    "- Buffers: a lot\n- Buffers: too many",
    "Yesterday it was\nExecution Time: 3.5 ms",
    "select sum(actual_cost), j -> 'a' from t where j @> '{\"Plan\": 1}';",
    "-> any ideas?\nthanks",
    "Planning: none so far",
];

fn each_line(text: &str, mut change: impl FnMut(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(n, line)| change(n, line) + "\n").collect()
}

fn csv_of<'a>(rows: impl Iterator<Item = Vec<&'a str>>, style: csv::QuoteStyle) -> String {
    let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
    rows.for_each(|row| writer.write_record(row).unwrap());
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

/// These lose nothing.
fn wrapped(text: &str, draws: &mut Draws) -> String {
    let rows = || text.lines().map(|line| vec![line]);
    match draws.random_range(0..13) {
        0..=2 => {
            let prefix = PREFIXES.choose(draws).unwrap();
            each_line(text, |n, line| prefix.replacen('#', &(n + 5).to_string(), 1) + line)
        }
        3 => format!("{}\n\n{text}\n{}\n", PROSE.choose(draws).unwrap(), PROSE.choose(draws).unwrap()),
        4 => format!("{:#}\n", json!({ "events": [{ "id": "a1", "text": text, "at": 17 }], "next": "b" })),
        5 => format!("{:#}\n", Json::from_iter(text.lines().map(|line| json!({ "QUERY PLAN": line, "host": "db" })))),
        6 => format!("{}\n", json!({ "pid": 7, "message": text, "application_name": "psql" })),
        7 => csv_of(
            [vec!["2026-12-30 23:09:14 UTC", "app", text, "", "client backend"]].into_iter(),
            csv::QuoteStyle::Necessary,
        ),
        8 => csv_of(rows(), *[csv::QuoteStyle::Always, csv::QuoteStyle::Necessary].choose(draws).unwrap()),
        9 => csv_of(text.lines().map(|line| vec!["23:09:14", "db", line]), csv::QuoteStyle::Necessary),
        10 => each_line(text, |_, line| json!({ "log": format!("{line}\n"), "stream": "stderr" }).to_string()),
        11 => {
            each_line(text, |_, line| format!("<tr>\n  <td align=\"left\">{}</td>\n</tr>", line.replace('>', "&gt;")))
        }
        _ => each_line(text, |_, line| format!("| {line:160} |")),
    }
}

/// These may lose what the plan means.
fn damaged(text: &str, draws: &mut Draws) -> String {
    let width = draws.random_range(60..140);
    let words = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let words = words.word_separator(textwrap::WordSeparator::AsciiSpace);
    let pieces = |line: &str| Vec::from_iter(line.as_bytes().chunks(width).map(String::from_utf8_lossy)).join("\n");
    match draws.random_range(0..6) {
        0 | 1 => each_line(text, |_, line| pieces(line)),
        2 | 3 => each_line(text, |_, line| textwrap::fill(line, &words)),
        4 => each_line(text, |_, line| line.trim().into()),
        _ => text.replace('\n', " "),
    }
}

/// All the figures of the answer, or `None` for a refusal.
fn figures(text: &str) -> Option<Json> {
    let folder = Folder::new();
    let known = "-s machine=ebs-gp3 -s postgres.direct_io=on -s postgres.io_method=worker -s postgres.effective_io_concurrency=16";
    let output = folder.write("plan", text).command(&format!("diagnose plan -f json {known}")).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 2)), "{}\n{text}", errors(&output));
    let answer: Json = serde_json::from_slice(&output.stdout).ok()?;
    let of_list = |list: &Json, keys: [&str; 2]| {
        Json::from_iter(list.as_array().unwrap().iter().map(|item| json!(keys.map(|key| &item[key]))))
    };
    let of_statement = |statement: &Json| {
        let (parts, cures) =
            (of_list(&statement["parts"], ["ms", "blocks_read"]), of_list(&statement["cures"], ["kind", "likely_ms"]));
        json!([statement["measured_ms"], statement["blocks_read"], parts, cures])
    };
    Some(answer["statements"].as_array().unwrap().iter().map(of_statement).collect())
}

#[test]
fn a_wrapped_plan_gives_the_clean_plan_s_answer_and_a_damaged_one_no_other() {
    let names = [
        "statements/lateral.txt",
        "statements/subquery.txt",
        "statements/partitions.txt",
        "statements/write.txt",
        "plans/13-other-format.yaml",
        "plans/22-parallel-seq-scan.txt",
        "plans/29-stream-at-cap.txt",
        "plans/35-actual-cost.log",
        "plans/36-slow-to-plan.txt",
        "plans/38-before-trigger.txt",
        "plans/39-serialize-toast.txt",
        "inputs/plan-frames.txt",
    ];
    names.par_iter().enumerate().for_each(|(number, name)| {
        let clean = std::fs::read_to_string(path(&format!("tests/data/{name}"))).unwrap();
        let expected = figures(&clean).unwrap();
        for seed in 0..18 {
            let mut draws = Draws::seed_from_u64(1000 * seed + number as u64);
            let is_damaged = seed % 3 == 0;
            let mut text = if is_damaged { damaged(&clean, &mut draws) } else { clean.clone() };
            let layers = draws.random_range(1..=2);
            for _ in 0..layers {
                text = wrapped(&text, &mut draws);
            }
            let found = figures(&text);
            assert!(found.as_ref().is_none_or(|found| *found == expected), "{name}, seed {seed}:\n{text}\n{found:?}");
            // Layers can be ambiguous together, but each alone can be taken off.
            assert!(found.is_some() || is_damaged || layers > 1, "{name}, seed {seed} was refused:\n{text}");
        }
    });
}
