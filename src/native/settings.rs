//! The server's `int` settings, as its source declares them.

use super::tree::Tree;

pub struct IntSetting {
    pub name: String,
    pub variable: String,
    /// Its default, minimum and maximum as C, with commas between. Further arguments may follow.
    pub range: String,
}

/// Version 19 lists its settings in a data file, and version 18 in C.
pub fn declared(tree: &Tree) -> Vec<IntSetting> {
    let mut settings = of_data_file(&tree.text("src/backend/utils/misc/guc_parameters.dat"));
    settings.extend(of_c_table(&tree.text("src/backend/utils/misc/guc_tables.c")));
    settings
}

fn of_data_file(text: &str) -> Vec<IntSetting> {
    let code: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect();
    let setting = |entry: &str| {
        let field = |key: &str| {
            let mut values =
                entry.match_indices(key).filter_map(|(at, _)| entry[at + key.len()..].trim_start().strip_prefix("=>"));
            values.next()?.split('\'').nth(1)
        };
        field("type").filter(|kind| *kind == "int")?;
        let range = [field("boot_val")?, field("min")?, field("max")?].join(", ");
        Some(IntSetting { name: field("name")?.to_lowercase(), variable: field("variable")?.into(), range })
    };
    code.split("\n{").filter_map(setting).collect()
}

/// An entry is `{{"name", ...}, &variable, default, minimum, maximum, hooks...}`.
fn of_c_table(text: &str) -> Vec<IntSetting> {
    let table = text.split_once("ConfigureNamesInt[] =").and_then(|(_, rest)| rest.split("\n};").next());
    let setting = |entry: &str| {
        let (name, rest) = entry.split_once('"')?;
        let values =
            rest.split('}').find_map(|part| part.trim_start_matches([',', ' ', '\t', '\r', '\n']).strip_prefix('&'))?;
        let (variable, range) = values.split_once(',')?;
        let range: Vec<&str> = range.lines().map(|line| line.split("//").next().unwrap_or_default().trim()).collect();
        Some(IntSetting { name: name.to_lowercase(), variable: variable.trim().into(), range: range.join(" ") })
    };
    table.unwrap_or_default().split("{\"").skip(1).filter_map(setting).collect()
}

/// The lines of a file, without those that declare these settings, and without the comments and `#include`s that come
/// with a declaration.
pub fn without_declarations(text: &str, settings: &[&IntSetting]) -> Vec<String> {
    let mut text = text.to_owned();
    for IntSetting { name, .. } in settings {
        // An entry of the data file, or of the table in C.
        for (opening, key, closing) in
            [("\n{", format!("'{name}'"), "\n},"), ("\n\t{", format!("{{\"{name}\""), "\n\t},")]
        {
            let entry = text.to_ascii_lowercase().find(&key).and_then(|at| {
                let end = at + text[at..].find('}')?;
                let line_end = end + text[end..].find('\n')?;
                let is_one_line = !text[at..end].contains('\n') && opening == "\n{";
                let end = if is_one_line { line_end } else { at + text[at..].find(closing)? + closing.len() };
                Some(text[..at].rfind(opening)?..end)
            });
            entry.into_iter().for_each(|entry| text.replace_range(entry, ""));
        }
    }
    let is_declaration = |line: &str| {
        let declared = line.strip_suffix(';').and_then(|line| line.split('=').next()).unwrap_or_default();
        let mut words = declared.split_whitespace().filter(|word| !["extern", "PGDLLIMPORT"].contains(word));
        let is_ours = |variable| settings.iter().any(|setting| setting.variable == variable);
        words.next() == Some("int") && words.next().is_some_and(is_ours) && words.next().is_none()
    };
    let is_comment = |line: &str| {
        let is_marked = line == "*" || ["/*", "* ", "*/", "# "].iter().any(|mark| line.starts_with(mark));
        is_marked && line.split_once("*/").is_none_or(|(_, after)| after.is_empty())
    };
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with("#include") && !is_comment(line);
    text.lines().map(str::trim).filter(is_code).filter(|line| !is_declaration(line)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(settings: Vec<IntSetting>) -> Vec<String> {
        settings
            .iter()
            .map(|setting| format!("{} {} {}", setting.name, setting.variable, setting.range.trim()))
            .collect()
    }

    #[test]
    fn both_forms_give_the_int_settings_alone() {
        let data = "[\n{ name => 'quick', type => 'bool', variable => 'quick', boot_val => 'true' },\n\
            # { name => 'old', type => 'int' }\n\
            { name => 'Hold_Off', type=>'int', short_desc => 'The min and max of a type\\'s hits.',\n\
              variable => 'hold', boot_val => 'Min(4, N)', min => '-1', max => 'INT_MAX',\n},\n]";
        assert_eq!(summary(of_data_file(data)), ["hold_off hold Min(4, N), -1, INT_MAX"]);
        let table = "ConfigureNamesBool[] = {{{\"quick\", X}, &quick, true}\n};\nConfigureNamesInt[] =\n{\n\
            {{\"hold_off\", USER, gettext_noop(\"Hits & misses.\"), NULL\n},\n&hold,\n4, 0, // hits\n9, NULL\n},\n};\n\
            ConfigureNamesReal[] = {{{\"share\", X}, &share, 1.0}\n};";
        assert_eq!(summary(of_c_table(table)), ["hold_off hold 4, 0, 9, NULL"]);
    }
}
