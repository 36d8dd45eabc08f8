//! A join's probes: a CSV file with a line for each outer row. `docs/joins.md` describes the format.

use xxhash_rust::xxh3::Xxh3;

use crate::base::error::{Error, Result, Source, excerpt, nearest};
use crate::base::input::table::{HeadedTable, Row};
use crate::base::settings::same_word;
use crate::base::{limits, memory};
use crate::workload::probes::{Probe, ProbeList};

const COLUMNS: [&str; 3] = ["first", "entries", "taken"];

/// Also returns warnings.
pub fn read(source: &Source) -> Result<(ProbeList, Vec<String>)> {
    let table = HeadedTable::parse(source, "first")?;
    let unused: Vec<&str> = table.names().filter(|name| !COLUMNS.iter().any(|known| same_word(known, name))).collect();
    for name in &unused {
        if let Some(meant) = nearest(name, &COLUMNS).filter(|meant| !table.has(meant)) {
            return Err(table.error(&format!("unknown column `{}`; did you mean `{meant}`?", excerpt(name))));
        }
    }
    table.require(&["first", "entries"])?;
    let most = source.text.lines().count();
    let bytes = most * (size_of::<Probe>() + size_of::<u64>());
    memory::check("its probes", bytes as u64).map_err(|cause| Error::new(format!("{}: {cause}", source.name)))?;
    let (mut probes, mut lines, mut digest) = (Vec::with_capacity(most), Vec::with_capacity(most), Xxh3::new());
    for row in table.rows() {
        let row = row?;
        let (first, entries) = (count(&row, "first")?, count(&row, "entries")?);
        let taken = if table.has("taken") { count(&row, "taken")? } else { entries };
        if taken > entries {
            return Err(row.error(format!("{taken} entries are taken, but only {entries} match")));
        }
        [first, entries, taken].iter().for_each(|number| digest.update(&number.to_le_bytes()));
        probes.push(Probe { first, entries, taken });
        lines.push(row.line());
    }
    let warning = (!unused.is_empty()).then(|| format!("these columns are not used: {}", excerpt(&unused.join(", "))));
    Ok((ProbeList { probes, lines, digest: digest.digest() }, warning.into_iter().collect()))
}

/// pandas may write 5 as "5.0". Any other point is refused, since "1.000" is a thousand in some places.
fn count(row: &Row, column: &str) -> Result<u64> {
    let text = row.text(column).ok_or_else(|| row.error(format!("`{column}` is empty")))?;
    let number = text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|number| *number <= limits::ROWS);
    number.ok_or_else(|| {
        let expected = format!("a whole number from 0 to {}, in plain digits", limits::ROWS);
        row.error(format!("`{column}` cannot be `{}`: expected {expected}", excerpt(text)))
    })
}
