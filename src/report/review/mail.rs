//! The review as a mail that a list would read: the verdict, the regions that decide it, and how to check them.

use super::{OFF_FILE, Request, against_off, code_of, of_suite, servers, title, verdict};
use crate::base::error::excerpt;
use crate::base::format::{capitalized, times};
use crate::report::attribution;
use crate::report::page::Page;
use crate::report::regions::{self, Named, Needs};
use crate::study::experiment::Side;
use crate::study::regions::{Conditions, Sign};
use crate::study::review::{Change, Review};

pub const WIDTH: usize = 72;
const MOST_LINES: usize = 80;
/// A longer script or patch is only attached.
const SHORT_CODE: usize = 12;
const TOPICS: [&str; 8] = [
    "cached and short queries",
    "depth",
    "thresholds",
    "early stops",
    "the kernel's read-ahead",
    "changes of phase",
    "I/O methods and costs",
    "other backends",
];

/// What a mail has room for, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Room {
    /// Texts that the user gave are cut short, and only the two largest regions say where they lie.
    Least,
    WholeTexts,
    Code,
    /// A further loss and a further win, each of another cause.
    OtherCauses,
    FiguresOfQuestions,
}

/// The fullest form that fits.
pub fn page(review: &Review, request: &Request) -> Page {
    let rooms = [Room::FiguresOfQuestions, Room::OtherCauses, Room::Code, Room::WholeTexts];
    let fits = |page: &Page| page.text(WIDTH).lines().count() < MOST_LINES;
    let mut pages = rooms.into_iter().map(|room| within(review, request, room));
    pages.find(fits).unwrap_or_else(|| within(review, request, Room::Least))
}

pub fn text(review: &Review, request: &Request) -> String {
    page(review, request).text(WIDTH)
}

fn within(review: &Review, request: &Request, room: Room) -> Page {
    let file = |named: Named| request.folder.is_some().then(|| named.file());
    let mut page = Page::default();
    page.heading(title(review));
    page.paragraph(verdict(review));
    let largest = [("Largest win", Sign::Win), ("Largest loss", Sign::Loss)]
        .map(|(name, sign)| (name, counted(review, sign).next()));
    for (name, named) in largest.into_iter().filter_map(|(name, named)| Some((name, named?))) {
        page.items([(name.into(), regions::sentences(&review.experiment, named.region, Needs::Chief, file(named)))]);
    }
    page.items(others(review, room).into_iter().map(|(name, named)| {
        let region = named.region;
        let text = match room {
            Room::Least => format!("{}, {}.", times(region.ratio), region.conditions().word()),
            _ => regions::headline(region, Needs::Chief),
        };
        let cause = region.suspect().map(|suspect| format!(" The chief cause is {}.", attribution::name(suspect)));
        let saved = file(named).map(|file| format!(" See {file}."));
        (name.into(), [Some(text), cause, saved].into_iter().flatten().collect())
    }));

    let difference = super::difference::sentences(&review.experiment);
    page.items([("The change".into(), if room == Room::Least { excerpt(&difference) } else { difference })]);
    let code = code_of(review);
    if room >= Room::Code && (1..=SHORT_CODE).contains(&code.lines().count()) {
        page.code(code);
    }
    let mut lines = vec![("The suite".into(), of_suite(review))];
    lines.extend(super::counted_cost(review));
    if review.verdict() != Change::Untested {
        lines.extend(questions(review, room));
    }
    let off_file = request.folder.as_ref().map(|_| OFF_FILE);
    lines.extend(against_off(review, off_file).map(|text| ("Against no prefetching".into(), text)));
    lines.extend(servers::untimed(review));
    page.items(lines);
    if room >= Room::WholeTexts {
        servers::plans(&mut page, review);
    }
    how_to_check(&mut page, review, request, room);
    page
}

fn counted(review: &Review, sign: Sign) -> impl Iterator<Item = Named<'_>> {
    regions::named(&review.regions, sign).filter(|named| named.region.counts_in_verdict())
}

/// The regions that get a sentence or two, after the largest win and the largest loss.
fn others(review: &Review, room: Room) -> Vec<(&'static str, Named<'_>)> {
    let mut others = Vec::new();
    for (sign, another) in [(Sign::Loss, "Another loss"), (Sign::Win, "Another win")] {
        let counted: Vec<Named> = counted(review, sign).collect();
        let first_default = counted.iter().position(|named| named.region.conditions() == Conditions::Default);
        let second = first_default.filter(|place| *place > 0).map(|place| counted[place]);
        others.extend(second.map(|named| (another, named)));
        let told: Vec<_> = counted.first().into_iter().chain(&second).map(|named| named.region.suspect()).collect();
        if room >= Room::OtherCauses {
            others.extend(
                counted.iter().find(|named| !told.contains(&named.region.suspect())).map(|named| (another, *named)),
            );
        }
        if sign == Sign::Loss || counted.is_empty() || room >= Room::OtherCauses {
            let mut all = regions::named(&review.regions, sign);
            others.extend(all.find(|named| !named.region.counts_in_verdict()).map(|named| ("Not counted", named)));
        }
    }
    others
}

/// Questions with nothing to report share a line.
fn questions(review: &Review, room: Room) -> Vec<(String, String)> {
    let asked: Vec<_> =
        TOPICS.into_iter().zip(super::answers(review)).filter(|(_, answer)| answer.outcome.is_some()).collect();
    let line =
        |name: String, topics: Vec<&str>| (!topics.is_empty()).then(|| (name, format!("{}.", topics.join(", "))));
    let with = |change: Change| {
        asked.iter().filter(|(_, answer)| answer.outcome == Some(change)).map(|(topic, _)| *topic).collect()
    };
    let mut lines: Vec<(String, String)> = match room == Room::FiguresOfQuestions {
        true => {
            let changed = asked.iter().filter(|(_, answer)| answer.outcome != Some(Change::Same));
            changed
                .map(|(topic, answer)| (capitalized(topic), format!("{}. {}", answer.change, answer.effect)))
                .collect()
        }
        false => [("Better for", Change::Better), ("A trade-off for", Change::TradeOff), ("Worse for", Change::Worse)]
            .into_iter()
            .filter_map(|(name, change)| line(name.into(), with(change)))
            .collect(),
    };
    lines.extend(line("No change for".into(), with(Change::Same)));
    let baseline = excerpt(review.experiment.name(Side::Baseline));
    for (passed, name) in
        [(false, format!("A weakness that {baseline} lacks")), (true, format!("It mends a weakness of {baseline}"))]
    {
        let differing = asked.iter().filter(|(_, answer)| answer.passed == passed && answer.baseline_passed != passed);
        lines.extend(line(name, differing.map(|(topic, _)| *topic).collect()));
    }
    lines
}

fn how_to_check(page: &mut Page, review: &Review, request: &Request, room: Room) {
    let experiment = &review.experiment;
    let mut text = format!("These are simulated results, from prefetchsim {}.", env!("CARGO_PKG_VERSION"));
    if request.folder.is_some() {
        let code = experiment.scripts().map(|(file, _)| file).chain(review.patch_file());
        let code: String = code.map(|file| format!(", {file}")).collect();
        text += &format!(
            " Attached are the cases{code} and review.html, which has every region. Run the commands in their folder."
        );
    }
    // The largest loss is the case that a reader will want to check.
    let mut cases = counted(review, Sign::Loss).chain(regions::all_named(&review.regions));
    let Some(named) = cases.next().filter(|_| request.folder.is_some() || room > Room::Least) else {
        page.paragraph(text + " This repeats the review:");
        return page.command(request.review(review));
    };
    let which = if named.region.sign() == Sign::Loss { "loss" } else { "win" };
    page.paragraph(format!("{text} These repeat the review, and the {which} of {}:", times(named.region.ratio)));
    page.command(request.review(review));
    page.command(request.on_case("run", experiment, named.region, named.file()));
    if let Ok(real) = &named.region.confirmation
        && (request.folder.is_some() || room == Room::FiguresOfQuestions)
    {
        page.paragraph(format!(
            "This prints its SQL, which can be long. To time it on your own builds, replace --sql by {}.",
            real.arguments.join(" ")
        ));
        page.command(
            [request.on_case("measure", experiment, named.region, named.file()), vec!["--sql".into()]].concat(),
        );
    }
}
