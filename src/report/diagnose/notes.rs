//! What an answer rests on, what it leaves out, and what would make it surer.

use super::cure::Cure;
use crate::base::format::time;
use crate::study::diagnose::cures::{NOTABLY_UNMODELLED, predictable_ms};
use crate::study::diagnose::model::{Arrangement, Storage};
use crate::study::diagnose::prediction::{Added, Doubt, Prediction, time_after};
use crate::study::diagnose::{Study, UserKeys};

/// A range with ends this far apart is explained.
const WIDE: f64 = 2.25;

/// Explains the widest range, if that is wide.
pub fn doubt(study: &Study, shown: &[usize], cures: &[Cure]) -> Option<String> {
    let elapsed_ms = predictable_ms(study)?;
    let span = |added: Added| time_after(elapsed_ms, added.high) / time_after(elapsed_ms, added.low);
    let widths = shown.iter().zip(cures).map(|(index, cure)| (*index, cure, span(study.added_under(None, *index))));
    let (index, cure, _) = widths.filter(|(.., width)| *width >= WIDE).max_by(|a, b| a.2.total_cmp(&b.2))?;
    let predictions = study.simulated.iter().map(|found| &found.prediction);
    let width = |prediction: &Prediction| prediction.added(index).high - prediction.added(index).low;
    let depends = match predictions.max_by(|a, b| width(a).total_cmp(&width(b)))?.doubt(index)? {
        Doubt::Storage(ends) => {
            let [best, worst] = ends.map(source_of_reads);
            format!(
                "the storage: it is quickest if the reads came from {best}, and slowest if from {worst}. Naming yours, \
                 as in --set machine=ebs-gp3, would narrow it."
            )
        }
        Doubt::Table(ends) => {
            let [best, worst] = ends.map(premise);
            format!(
                "the table: it is quickest if {best}, and slowest if {worst}. `capture --query` takes the real table."
            )
        }
    };
    Some(format!("The range for {} depends on {depends}", cure.label))
}

pub fn limit_of_trial(tried: &UserKeys) -> Option<String> {
    let note = "A change of shared_buffers is not predicted to change what is cached, since a plan cannot show that. Only \
                its limit on pins is simulated.";
    tried.scenario.postgres.shared_buffers.map(|_| note.into())
}

/// Why nothing is predicted, if there was anything to predict.
pub fn refusal(study: &Study) -> Option<String> {
    let statement = study.statement;
    let has_nothing = statement.blocks_read() == 0.0 && statement.mismatch.is_none();
    let cause = match statement.elapsed_ms() {
        _ if !statement.nodes.iter().any(|node| node.has_buffers) && statement.blocks_read() == 0.0 => {
            "The plan has no `Buffers`. Either it used none, or it was explained without them."
        }
        _ if has_nothing || predictable_ms(study).is_some() => return None,
        None => "The plan has no times, so nothing can be predicted. Explain it again with TIMING ON.",
        _ if !study.adds_up() => "The plan's figures do not add up to its time, so nothing is predicted.",
        _ => "The reads that a change might affect were not simulated, so nothing is predicted.",
    };
    Some(cause.into())
}

/// What the answer rests on, and what it leaves out.
pub fn general(study: &Study, known: &UserKeys) -> Vec<String> {
    let statement = study.statement;
    let mut notes = Vec::new();
    if statement.blocks_read() == 0.0 || !study.adds_up() {
        return notes;
    }
    notes.extend(contradiction(study, known));
    for modelled in &study.unfitted {
        notes.push(format!(
            "No table that can be simulated gives the figures of the {}, so no change to it is predicted. `capture --query` \
             takes the real table.",
            modelled.node.title()
        ));
    }
    if predictable_ms(study).is_some_and(|ms| study.unmodelled_ms() > NOTABLY_UNMODELLED * ms) {
        notes.push(format!(
            "{} of reads were not simulated, and are taken to stay as they are.",
            time(study.unmodelled_ms())
        ));
    }
    if study.simulated.iter().any(|found| found.modelled.node.distance_order.is_some()) {
        notes.push(
            "The index with `Order By` is no B-tree. It is simulated as one, as its rows came at an even pace.".into(),
        );
    }
    if !statement.has_io_timings {
        notes.push(
            "The plan does not say how long its reads took, so their times are only probable. Set track_io_timing = on.".into(),
        );
    }
    if !statement.times_are_exact() {
        notes.push("The nodes have no times, so each one's share is estimated from its rows and buffers.".into());
    }
    notes
}

fn contradiction(study: &Study, known: &UserKeys) -> Option<String> {
    let (latency_ms, found) = known.latency_ms.zip(study.simulated.first())?;
    let (modelled, likeliest) = (&found.modelled, found.prediction.models.first()?);
    found.prediction.models.iter().all(|model| !model.is_plain_device).then(|| {
        format!(
            "The plan's reads took {} each, which contradicts the {} of the machine that you named. So they are taken to \
             have come from {}.",
            time(modelled.block_ms()),
            time(latency_ms),
            source_of_reads(likeliest.storage)
        )
    })
}

/// It follows "the reads came from".
fn source_of_reads(storage: Storage) -> &'static str {
    match storage {
        Storage::Drive => "a drive that serves many at once",
        Storage::VirtualDisk => "the disk of a small virtual machine",
        Storage::FastVolume => "a cloud volume of 16,000 IOPS",
        Storage::SlowVolume => "a cloud volume of 3,000 IOPS",
        Storage::SpinningDisk => "a spinning disk",
        Storage::Kernel => "the kernel's cache",
        Storage::VirtualKernel => "the kernel's cache in a small virtual machine",
        Storage::KernelAndVolume => "the kernel's cache and a cloud volume",
        Storage::Named => "the storage that you named",
        Storage::KernelAndNamed => "the kernel's cache in part",
        Storage::AnyLatency => "a device with the plan's own latency",
        Storage::CappedVolume => "a volume at the cap of its throughput",
    }
}

/// It follows "if".
fn premise(arrangement: Arrangement) -> &'static str {
    match arrangement {
        Arrangement::MostlyIndex => "most of the reads were the index's",
        Arrangement::Scattered => "its pages are scattered over the table",
        Arrangement::WholeTable => "it reads the table in order",
        Arrangement::QuarterOfPages => "it reads a quarter of the table's pages",
        Arrangement::InRuns => "its pages lie in runs",
        Arrangement::MostPages => "it reads most of the table's pages",
        Arrangement::InOrder => "the table is in the index's order",
        Arrangement::InShortRuns => "its pages lie in short runs",
        Arrangement::SmallAndRandom => "its rows lie at random in a small table",
        Arrangement::NearlyInOrder => "the table is nearly in the index's order",
        Arrangement::Restoring => "the merge join often goes back to a mark",
    }
}
