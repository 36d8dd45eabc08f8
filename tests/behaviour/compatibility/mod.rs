//! What was stored with a release still opens, and what was written for it still works. The samples never change.

mod first_release;
mod release_517dcf0;

use serde_json::Value as Json;

/// Everything in `old` is in `new`, which may have more.
fn assert_kept(old: &Json, new: &Json) {
    match old {
        Json::Object(fields) => fields.iter().for_each(|(key, value)| assert_kept(value, &new[key])),
        Json::Array(items) => items.iter().enumerate().for_each(|(n, item)| assert_kept(item, &new[n])),
        _ => assert_eq!(old, new),
    }
}
