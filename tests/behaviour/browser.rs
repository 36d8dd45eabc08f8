//! The review page in Chromium.

use std::process::Command;

use crate::support::{Folder, succeed};

/// Clicks and types as a reader would, and leaves what it saw in the page.
const READER: &str = r##"<script>
{
    const shown = () => [...document.querySelectorAll("#cases tbody tr")].filter(row => row.offsetParent);
    const ratios = () => shown().map(row => parseFloat(row.cells[3].textContent));
    const sorted = sign => ratios().every((ratio, n, all) => n == 0 || sign * (ratio - all[n - 1]) >= 0);
    const enter = (id, value, event) => Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event(event));
    const sort = () => document.querySelectorAll("#cases th button")[3].click();
    const seen = { title: document.querySelector("h1").textContent, all: shown().length, atFirst: sorted(1) || sorted(-1) };
    sort(); seen.descending = sorted(-1);
    sort(); seen.ascending = sorted(1);
    enter("filter", "HDD cold", "input"); seen.filtered = shown().map(row => row.querySelector("summary").textContent);
    enter("filter", "", "input"); enter("question", "5", "change"); seen.questions = shown().map(row => row.cells[1].textContent);
    seen.timelines = [...document.querySelectorAll("svg")].filter(svg => svg.getBoundingClientRect().height > 100).length;
    seen.fetched = performance.getEntriesByType("resource").length;
    seen.injected = "injected" in window;
    document.documentElement.textContent = "SEEN" + JSON.stringify(seen).replaceAll("<", "\\u003c").replaceAll(">", "\\u003e") + "SEEN";
}
</script>"##;

#[test]
#[ignore = "needs Chromium"]
fn the_page_stands_alone_sorts_filters_and_keeps_names_as_text() {
    let (folder, name) = (Folder::new(), "</title><script>injected=1</script>");
    folder.write("idea.toml", format!("use = 'doubling'\nname = '{name}'"));
    let review = folder.json("review idea.toml --hunt-cases 200 --out review");
    folder.write("page.html", folder.read("review/review.html").replace("</body>", &format!("{READER}</body>")));
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args((succeed(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path("profile").display())).arg(folder.path("page.html"));
    let seen: serde_json::Value = serde_json::from_str(succeed(&mut chromium).split("SEEN").nth(1).unwrap()).unwrap();

    assert_eq!(seen["title"], format!("Design review: {name} against pg19"));
    assert_eq!(seen["all"], review["cases"].as_array().unwrap().len());
    assert_eq!([&seen["atFirst"], &seen["descending"], &seen["ascending"]], [false, true, true]);
    let all = |key: &str, holds: fn(&str) -> bool| {
        seen[key].as_array().is_some_and(|rows| !rows.is_empty() && rows.iter().all(|row| holds(row.as_str().unwrap())))
    };
    assert!(all("filtered", |case| case.contains("hdd") && case.contains("cold")) && all("questions", |n| n == "5"));
    assert!(seen["timelines"].as_u64() >= Some(5) && seen["fetched"] == 0 && seen["injected"] == false, "{seen}");
}
