//! Traces as people produce them.

use std::io::Write;

use serde_json::Value as Json;

use crate::support::{Folder, read, succeed, utf16};

const RUN: &str = "run --policy pg19 --set workload.path=";

fn result(trace: impl AsRef<[u8]>) -> Json {
    Folder::new().write("t", trace).json(&format!("{RUN}t"))["runs"][0]["metrics"].clone()
}

/// The leaf, block and offset of the first entries of `orders`.
fn lines(format: fn(&str, &str, &str) -> String) -> String {
    let trace = read("tests/data/samples/traces/orders.csv");
    let entry = |line: &str| {
        let parts: Vec<&str> = line.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
        format(parts[0], parts[1], parts[2]) + "\n"
    };
    trace.lines().skip(1).take(2000).map(entry).collect()
}

#[test]
fn every_spelling_of_a_trace_with_leaves_gives_the_same_result() {
    let clean = format!("leaf,block\n{}", lines(|leaf, block, _| format!("{leaf},{block}")));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let texts = [
        lines(|leaf, block, _| format!("{leaf},{block}")),
        lines(|leaf, block, offset| format!("{leaf},\"({block},{offset})\"")),
        format!("CTID;Leaf\n{}", lines(|leaf, block, offset| format!("({block},{offset});{leaf}"))),
        format!("leaf|ctid\n{}(2000 rows)\n", lines(|leaf, block, offset| format!("{leaf}|({block},{offset})"))),
        format!(" leaf |  ctid\n------+-------\n{}(2000 rows)\n\n", lines(|l, b, o| format!("{l:>5} | ({b},{o})"))),
        format!("# block,leaf\n{}", lines(|leaf, block, _| format!("{block},{leaf}"))),
        format!("My orders, 2026\n\n{}", clean.replace(',', "\t").replace('\n', "\n\n")),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
    ];
    let expected = result(&clean);
    assert_eq!(expected["rows"], 2000);
    for variant in texts.map(String::into_bytes).into_iter().chain([utf16(&clean), gzip.finish().unwrap()]) {
        assert_eq!(result(&variant), expected, "{}", String::from_utf8_lossy(&variant[..60]));
    }
    let folder = Folder::new();
    let piped = succeed(&mut folder.write("t", &clean).shell(&format!("prefetchsim {RUN}- --format json < t")));
    assert_eq!(serde_json::from_str::<Json>(&piped).unwrap()["runs"][0]["metrics"], expected);
}

#[test]
fn what_psql_prints_is_a_trace() {
    let pasted = result(read("tests/data/samples/traces/orders-head.psql.txt"));
    assert_eq!(pasted, result(lines(|_, block, _| block.into())));
}

#[test]
fn a_round_number_may_have_an_exponent_and_a_paste_its_fence() {
    assert_eq!(result("```\n99999\n1e+05\n100001\n```\n"), result("99999\n100000\n100001\n"));
}

#[test]
fn a_damaged_trace_is_refused_with_the_line_and_the_cause() {
    for (trace, parts) in [
        ("block\n1\n2\nx7\n", ["line 4", "`x7` is not a block number"]),
        ("leaf,block\n1,5\n#N/A,6\n", ["line 3", "`#N/A`"]),
        ("block\n1\n-2\n", ["line 3", "`-2`"]),
        ("block\n1\n4294967295\n", ["line 3", "4294967294"]),
        ("leaf,block\n1,1\n2\n", ["line 3", "2 columns"]),
        ("leaf,block\n1,1\n2,2\n1,3\n", ["line 4", "index order"]),
        ("laef,block\n1,1\n", ["line 1", "did you mean `leaf`?"]),
        ("id,total\n1,2\n", ["line 1", "`block` or `ctid`"]),
        (" ctid\n------\n (0,1)\n(2 rows)\n", ["line 4", "psql counted 2 rows"]),
        ("block\n", ["t:", "no entries"]),
    ] {
        Folder::new().write("t", trace).refuses(&format!("{RUN}t"), &parts);
    }
}
