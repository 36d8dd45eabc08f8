//! What the commands do when a build or a server has failed.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::report::fault::FaultReport;
use crate::report::{perfetto, unrun};
use crate::store::outputs::Outputs;
use crate::store::seal::Content;
use crate::study::experiment::Scripts;
use crate::study::faults::{self, FailedCase, Fault};

const CASE_FILE: &str = "fault.toml";
const TRACE_FILE: &str = "fault-trace.json";

/// Those that a fault of an experiment leaves in a folder.
pub fn files(out: &Path) -> [(PathBuf, Content); 2] {
    [(out.join(CASE_FILE), Content::HuntedCase), (out.join(TRACE_FILE), Content::Timeline)]
}

/// Any other error stays as it is.
pub fn explain(error: Error, out: Option<&Path>, outputs: Outputs) -> Error {
    let Some((failed, fault)) =
        error.fact::<FailedCase>().and_then(|failed| Some((failed, faults::investigate(failed)?)))
    else {
        return error;
    };
    let (experiment, report) = (&failed.experiment, FaultReport::new(&fault));
    let mut notes = Vec::from_iter(unrun::beside_fault(experiment).map(Ok));
    match out.map(files) {
        Some([(case, content), (trace, _)]) => {
            let written =
                outputs.write(&case, content, experiment.scenario_text("a fault", &fault.case, Scripts::InPlace));
            notes.push(written.map(|()| format!("wrote the smallest case that was found to {}", case.display())));
            notes.push(save_trace(&report, &trace, outputs));
        }
        None => notes.push(Ok(
            "the command below has the smallest case that was found; add --perfetto FILE to it for a trace".into(),
        )),
    }
    report.error(notes.into_iter().map(or_its_error))
}

pub fn of_run(fault: &Fault, trace: Option<&Path>, outputs: Outputs) -> Error {
    let report = FaultReport::new(fault);
    let saved = trace.map_or(Ok("add --perfetto FILE for a trace up to that moment".into()), |path| {
        save_trace(&report, path, outputs)
    });
    report.error([or_its_error(saved)])
}

/// A file that cannot be written must not hide the fault.
fn or_its_error(note: Result<String>) -> String {
    note.unwrap_or_else(|error| error.to_string())
}

fn save_trace(report: &FaultReport, path: &Path, outputs: Outputs) -> Result<String> {
    outputs.write_with(path, Content::Timeline, |out| perfetto::write_fault(out, report))?;
    Ok(format!("wrote a trace up to that moment to {}, for ui.perfetto.dev", path.display()))
}
