//! Checks a tree against declared settings, and points at what does not fit.

use super::node::{Data, Entry, Node};
use crate::base::error::{Result, excerpt, newer_format, unknown};
use crate::base::settings::{FromValue, Kind, Setting, Value, Values, Variant, same_word};
use crate::scenario::keys::{hint_for, section_of};

/// The value of a key of `table`, if it is given.
pub fn given<T: FromValue>(table: &Node, name: &str, kind: Kind) -> Result<Option<T>> {
    table.get(name).map(|node| Ok(T::from_value(&value(node, &kind, name)?))).transpose()
}

/// A struct of settings. `others` are keys beside its own, which the caller deals with.
pub fn section<T: FromValue>(node: &Node, others: &[&str]) -> Result<T> {
    let Kind::Table(settings) = T::KIND else { unreachable!("a section is a struct of settings") };
    Ok(T::from_value(&Value::Table(table(node, &[settings], others)?)))
}

/// A section of `parent`, which need not be written.
pub fn subsection<T: FromValue>(parent: &Node, name: &str) -> Result<T> {
    section(parent.get(name).unwrap_or(&Node::empty_table(&parent.origin)), &[])
}

/// Takes any value that suits the type.
pub fn typed<T: FromValue>(node: &Node, name: &str) -> Result<T> {
    Ok(T::from_value(&value(node, &T::KIND, name)?))
}

fn value(node: &Node, kind: &Kind, name: &str) -> Result<Value> {
    match (&node.data, kind) {
        (Data::Scalar(_), _) => {
            let text = node.text().unwrap_or_default();
            kind.parse(&text).map_err(|cause| node.error(format!("`{name}` cannot be `{}`: {cause}", excerpt(&text))))
        }
        (Data::List(items), Kind::List(_)) if items.is_empty() => Err(node.error(format!("`{name}` cannot be empty"))),
        (Data::List(items), Kind::List(item)) => {
            Ok(Value::List(items.iter().map(|node| value(node, item, name)).collect::<Result<_>>()?))
        }
        (Data::Table(_), Kind::Table(settings)) => Ok(Value::Table(table(node, &[settings], &[])?)),
        (Data::Table(_), Kind::Tagged(tag, variants)) => tagged(node, tag, variants),
        (_, Kind::Either(kinds)) => {
            // If several kinds of table are allowed, take the one that declares most of the given keys.
            let fit = |kind: &&Kind| match (&node.data, kind) {
                (Data::List(items), Kind::List(Kind::Table(_))) if items.iter().any(|item| item.text().is_some()) => 0,
                (Data::List(_), Kind::List(_)) | (Data::Table(_), Kind::Tagged(..)) => 1,
                (Data::Table(_), Kind::Table(settings)) => {
                    1 + settings.iter().filter(|s| node.get(s.name).is_some()).count()
                }
                _ => 0,
            };
            match kinds.iter().rev().max_by_key(fit).filter(|best| fit(best) > 0) {
                Some(best) => value(node, best, name),
                None => Err(wrong_shape(node, kind, name)),
            }
        }
        _ => Err(wrong_shape(node, kind, name)),
    }
}

fn wrong_shape(node: &Node, kind: &Kind, name: &str) -> crate::base::error::Error {
    let hint =
        if matches!(node.data, Data::List(_)) { ". To try several values, put the key under [sweep]" } else { "" };
    node.error(format!("`{name}` must be {}{hint}", kind.description()))
}

fn tagged(node: &Node, tag: &'static str, variants: &[Variant]) -> Result<Value> {
    let names: Vec<_> = variants.iter().map(|variant| variant.word).collect();
    let chosen =
        node.get(tag).ok_or_else(|| node.error(format!("this table needs a `{tag}`: {}", names.join(", "))))?;
    let word = chosen.text().unwrap_or_default();
    let variant = variants.iter().find(|variant| same_word(variant.word, &word));
    let variant = variant.ok_or_else(|| chosen.error(unknown(tag, &word, &names)))?;
    let mut values = table(node, &[variant.settings], &[tag])?;
    values.push(tag, variant.word.into());
    Ok(Value::Table(values))
}

/// A value for each setting that is given or has a default.
pub fn table(node: &Node, groups: &[&[Setting]], others: &[&str]) -> Result<Values> {
    let settings = || groups.iter().copied().flatten();
    known_keys(node, &settings().map(|setting| setting.name).chain(others.iter().copied()).collect::<Vec<_>>())?;
    let mut values = Values::default();
    for setting in settings() {
        let given = node.get(setting.name).map(|node| value(node, &setting.kind, setting.name)).transpose()?;
        match given.or_else(|| setting.default_value()) {
            Some(value) => values.push(setting.name, value),
            None if setting.required => return Err(node.error(format!("`{}` is missing here", setting.name))),
            None => {}
        }
    }
    Ok(values)
}

pub fn known_keys(node: &Node, names: &[&str]) -> Result<()> {
    let Data::Table(entries) = &node.data else { return Err(node.error("expected a table here")) };
    match entries.iter().find(|entry| !names.contains(&entry.key.as_str())) {
        Some(Entry { key, key_origin, .. }) => Err(key_origin.error(match section_of(key) {
            Some(section) if section != "policy" || !names.contains(&"use") => {
                format!("`{key}` is not a key here; it belongs under [{section}]")
            }
            _ => {
                hint_for(key).map_or_else(|| unknown("key", key, names), |hint| format!("unknown key `{key}`; {hint}"))
            }
        })),
        None => Ok(()),
    }
}

/// Comes before any other check, since a later format may have keys that this release does not know.
pub fn format(root: &Node, what: &str, known: u64) -> Result<()> {
    match given(root, "format", Kind::Count(1, u32::MAX.into()))? {
        Some(found) if found > known => Err(root.closest("format").error(newer_format(what, found, known))),
        _ => Ok(()),
    }
}
