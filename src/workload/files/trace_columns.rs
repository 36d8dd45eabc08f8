//! Which column of a trace holds what.

use crate::base::error::{excerpt, nearest};
use crate::base::settings::same_word;

const NAMES: [&str; 6] = ["block", "ctid", "leaf", "cached", "all_visible", "leaf_cached"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns {
    pub count: usize,
    pub block: usize,
    /// A `ctid` beside a `block`, with which it must agree.
    pub ctid: Option<usize>,
    pub leaf: Option<usize>,
    pub cached: Option<usize>,
    pub all_visible: Option<usize>,
    pub leaf_cached: Option<usize>,
    pub unused: Vec<String>,
}

impl Columns {
    pub fn is_header(names: &[String]) -> bool {
        names.iter().any(|name| NAMES.iter().any(|known| same_word(known, name)))
    }

    pub fn from_header(names: &[String]) -> Result<Self, String> {
        let find = |wanted: &str| match names.iter().filter(|name| same_word(name, wanted)).count() {
            0 | 1 => Ok(names.iter().position(|name| same_word(name, wanted))),
            _ => Err(format!("two columns are called `{wanted}`")),
        };
        let unused: Vec<_> =
            names.iter().filter(|name| !Self::is_header(std::slice::from_ref(name))).cloned().collect();
        for name in &unused {
            if let Some(meant) = nearest(name, &NAMES).filter(|meant| find(meant) == Ok(None)) {
                return Err(format!("unknown column `{}`; did you mean `{meant}`? If not, remove it", excerpt(name)));
            }
        }
        if unused.iter().any(|name| ["htid", "tids", "itemoffset"].iter().any(|known| same_word(known, name)))
            && find("block")?.is_none()
        {
            return Err("in bt_page_items, `ctid` is not always a heap row's; select `unnest(coalesce(tids, ARRAY[htid])) AS ctid` alone".into());
        }
        Ok(Self {
            count: names.len(),
            ctid: find("block")?.and(find("ctid")?),
            block: find("block")?.or(find("ctid")?).ok_or("the header needs a `block` or `ctid` column")?,
            leaf: find("leaf")?,
            cached: find("cached")?,
            all_visible: find("all_visible")?,
            leaf_cached: find("leaf_cached")?,
            unused,
        })
    }

    /// Headings that psql gives a column of blocks that was not named.
    pub fn could_hold_blocks(name: &str) -> bool {
        let name = name.to_lowercase();
        ["blk", "block", "page", "tid", "?column?", "int4", "int8", "split_part"].iter().any(|part| name.contains(part))
    }

    /// Without a header there is a block or ctid, perhaps with a leaf.
    pub fn from_first_row(fields: &[String]) -> Result<Self, String> {
        let is_ctid = |field: &String| field.starts_with('(');
        let (block, leaf) = match fields {
            [_] => (0, None),
            [first, second] if is_ctid(first) && !is_ctid(second) => (0, Some(1)),
            [_, _] => (1, Some(0)),
            _ => return Err(format!("{} columns need a header that names `block` or `ctid`", fields.len())),
        };
        Ok(Self { count: fields.len(), block, leaf, ..Self::default() })
    }
}
