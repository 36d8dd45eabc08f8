//! How a real server can check one of a review's cases.

use crate::base::error::{Error, Result};
use crate::base::units::{Nanos, rounded};
use crate::policy::builtin::CLAIRVOYANT;
use crate::scenario::policies::OFF;
use crate::scenario::{Draft, Point};
use crate::study::experiment::{Experiment, Side};
use crate::study::measure::RealCase;

/// Few people have a disk this slow at hand, so `measure` is told to imitate it.
const SLOW_NANOS: f64 = 300_000.0;

/// The SQL lists every row's key, so that of a larger case is not kept.
const LISTED_ROWS: u64 = 100_000;

pub struct Confirmation {
    /// The arguments of `measure` that follow the scenario.
    pub arguments: Vec<String>,
    /// A script for psql.
    pub sql: String,
}

impl Confirmation {
    /// The error says what no server can do.
    pub fn new(experiment: &Experiment, case: &Draft, point: &Point) -> Result<Self> {
        if experiment.compared().any(|side| experiment.entries[side].uses(CLAIRVOYANT)) {
            return Err(Error::new("no server is `clairvoyant`"));
        }
        let mean = point.setup(0).machine.device.latency.mean();
        let latency = Some(Nanos::from_f64(rounded(mean, 2))).filter(|_| mean >= SLOW_NANOS);
        let latency = latency.filter(|_| RealCase::check_slow_disk(point).is_ok());
        let mut arguments = experiment.server_arguments();
        arguments.extend(latency.into_iter().flat_map(|latency| ["--latency".into(), latency.to_string()]));
        let real = RealCase::new(point.clone(), None)?;
        let is_off = |side: Side| experiment.entries[side].uses(OFF);
        let first_server = experiment.compared().find(|side| !is_off(*side)).unwrap_or(Side::Policy);
        for side in experiment.compared() {
            real.check_clients(is_off(side), experiment.name(if is_off(side) { first_server } else { side }))?;
            if real.holds_back_a_table_scan(is_off(side)) {
                return Err(Error::new(
                    "a server's bitmap and sequential scans always have a stream, and `off` has none",
                ));
            }
        }
        let sql = if real.script.rows() <= LISTED_ROWS { real.sql(None, false)? } else { generating_sql(case) };
        Ok(Self { arguments, sql })
    }
}

/// Has psql ask prefetchsim for the SQL.
fn generating_sql(case: &Draft) -> String {
    let sets = case.set_arguments();
    // A line break would end psql's command, and make SQL of a user's text.
    let sets = shlex::try_join(sets.iter().map(String::as_str)).ok().filter(|sets| !sets.contains(char::is_control));
    match sets {
        Some(sets) => format!(
            "\\set script `mktemp`\n\\setenv SCRIPT :script\n\\! prefetchsim measure --sql {sets} > \"$SCRIPT\"\n\
             \\i :script\n\\! rm \"$SCRIPT\"\n"
        ),
        None => "-- `prefetchsim measure --sql` prints this case's SQL.\n".into(),
    }
}
