//! The LIMIT that a statement spells out.

/// A plan has only an estimate of a LIMIT, so it is read from the statement.
pub fn written_limit(statement: &str) -> Option<u64> {
    let code = statement.split('\'').step_by(2).collect::<Vec<_>>().join(" ").to_lowercase();
    let code =
        code.lines().filter_map(|line| line.split("--").next()).collect::<Vec<_>>().join(" ").replace([';', ')'], " ");
    let words: Vec<&str> = code.split_whitespace().collect();
    let number_after = |at: usize| {
        let is_whole =
            words.get(at + 2).is_none_or(|next| next.starts_with(char::is_alphabetic) || next.starts_with("/*"));
        match *words.get(at + 1)? {
            "row" | "rows" => Some(1),
            word if is_whole => word.replace('_', "").parse::<u64>().ok(),
            _ => None,
        }
    };
    let is_limit = |at: &usize| {
        words[*at] == "limit" || ["first", "next"].contains(&words[*at]) && *at > 0 && words[at - 1] == "fetch"
    };
    let [limit] = (0..words.len()).filter(is_limit).collect::<Vec<_>>()[..] else { return None };
    let offset = words.iter().position(|word| *word == "offset").map_or(Some(0), number_after)?;
    number_after(limit)?.checked_add(offset).filter(|rows| *rows > 0)
}

#[cfg(test)]
mod tests {
    use super::written_limit;

    #[test]
    fn a_limit_is_read_only_where_it_is_a_plain_number() {
        for (tail, rows) in [
            ("LIMIT 10;", Some(10)),
            ("limit 10 offset 5", Some(15)),
            ("OFFSET 5 ROWS FETCH FIRST 2 ROWS ONLY", Some(7)),
            ("fetch next row only", Some(1)),
            ("WHERE a = 'limit 3' LIMIT 4 -- limit 9", Some(4)),
            ("LIMIT 2 * 5", None),
            ("LIMIT $1", None),
        ] {
            assert_eq!(written_limit(&format!("SELECT * FROM t {tail}")), rows, "{tail}");
        }
    }
}
