//! How the code of two builds or servers differs, and which of it the timed cases have run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::experiment::Side;
use crate::base::error::Result;
use crate::base::parallel::try_each;
use crate::native::{
    ChangedLines, CodeAddress, CountedCode, CountedLine, CountedLines, InstalledChange, STREAM_SOURCE, SourceChange,
    within_tree,
};
use crate::scenario::PolicyEntry;

pub type Blocks = BTreeSet<CodeAddress>;

/// Why the time that native code computes for is no part of a comparison.
#[derive(Clone, PartialEq, Eq)]
pub enum Uncompared {
    /// The other is a built-in policy, a script, or native code of the other kind.
    OtherKind,
    NotBothCount,
    OnlyOneCounts {
        function: String,
    },
    OnlyOneAsserts,
    /// The user has made basic blocks free.
    Free,
}

/// Each pair has the policy's first, and then the baseline's.
#[derive(Default)]
pub struct Coverage {
    /// There is none if neither is native.
    pub uncompared: Option<Uncompared>,
    /// Both are native, and their code is not known to be the same.
    pub code_differs: bool,
    counted: [Option<CountedCode>; 2],
    /// A file that is not C has no lines.
    changed: Vec<(PathBuf, Option<ChangedLines>)>,
    reached: [Mutex<Blocks>; 2],
}

/// Lines of one function, with no other code between them.
#[derive(Clone)]
pub struct Stretch {
    pub file: PathBuf,
    pub side: Side,
    pub lines: [u32; 2],
    pub function: String,
}

/// Some lines that have machine code.
#[derive(Clone, Default)]
pub struct Tally {
    pub lines: u64,
    pub reached: u64,
    pub unreached: Vec<Stretch>,
}

#[derive(Default)]
pub struct ChangeCoverage {
    pub tally: Tally,
    /// The changed statements in a branch that has no basic block of its own, such as one that became a conditional move.
    pub merged: Vec<(PathBuf, Side, u32)>,
    /// The changed files for which it cannot be told what has run.
    pub unfollowed: Vec<PathBuf>,
}

impl Coverage {
    pub fn new(entries: [&PolicyEntry; 2], trees: Option<&InstalledChange>) -> Result<Self> {
        let count = |side: usize| {
            entries[side].counts_blocks().then(|| CountedCode::of(&entries[side].counted_binaries()?)).transpose()
        };
        let counted: [Option<CountedCode>; 2] = try_each(2, count)?.try_into().unwrap_or_default();
        let mut coverage = Self { uncompared: uncompared(entries, &counted), counted, ..Self::default() };
        if let Some(texts) = entries[0].build().and_then(|build| build.stream_sources(entries[1].build())) {
            coverage.add_file(STREAM_SOURCE.into(), texts);
            coverage.code_differs = !coverage.changed.is_empty();
        } else if let [Some(own), Some(other)] = entries.map(PolicyEntry::server)
            && own.digest != other.digest
        {
            let of_debug_info =
                || SourceChange::of_servers([own, other], coverage.counted.each_ref().map(Option::as_ref));
            let change = trees.map(|trees| trees.change.clone()).or_else(of_debug_info);
            for (file, texts) in change.iter().flat_map(SourceChange::texts) {
                coverage.add_file(file, texts);
            }
            coverage.code_differs = trees.is_none() || !coverage.changed.is_empty();
        }
        Ok(coverage)
    }

    fn add_file(&mut self, file: PathBuf, texts: [String; 2]) {
        let is_c = file.extension().is_some_and(|extension| extension == "c" || extension == "h");
        let lines = is_c.then(|| ChangedLines::between(texts.each_ref().map(String::as_str)));
        if !lines.as_ref().is_some_and(ChangedLines::is_empty) {
            self.changed.push((file, lines));
        }
    }

    fn reached(&self, side: Side) -> MutexGuard<'_, Blocks> {
        side.of(&self.reached).lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the two that are compared can have run any.
    pub fn note(&self, side: Side, blocks: &[CodeAddress]) {
        if !blocks.is_empty() {
            self.reached(side).extend(blocks);
        }
    }

    /// The policy counts its blocks, and has debug information for them.
    pub fn has_lines(&self) -> bool {
        self.counted[0].as_ref().is_some_and(|code| !code.files.is_empty())
    }

    fn lines_of(&self, file: &Path) -> [Option<&CountedLines>; 2] {
        self.counted.each_ref().map(|code| code.as_ref()?.lines_of(file))
    }

    /// An edit can also make other lines dead, or bring them to life. Those have machine code on one side alone.
    fn affected_lines(&self, file: &Path, change: &ChangedLines) -> [BTreeSet<u32>; 2] {
        let mut affected = change.changed.clone();
        if let [Some(own), Some(other)] = self.lines_of(file) {
            for [new, old] in change.kept.iter().filter(|[new, old]| own.contains_key(new) != other.contains_key(old)) {
                affected[0].insert(*new);
                affected[1].insert(*old);
            }
        }
        affected
    }

    fn changed_c(&self) -> impl Iterator<Item = (&Path, &ChangedLines)> {
        self.changed.iter().filter_map(|(file, lines)| Some((file.as_path(), lines.as_ref()?)))
    }

    /// The policy's blocks that hold a part of the change.
    pub fn changed_blocks(&self) -> Blocks {
        let mut blocks = Blocks::new();
        for (file, change) in self.changed_c() {
            let ([lines, _], [affected, _]) = (self.lines_of(file), self.affected_lines(file, change));
            blocks.extend(affected.iter().filter_map(|line| lines?.get(line)).flat_map(|line| &line.blocks));
        }
        blocks
    }

    /// The lines that the change has removed count too, as the baseline has run them.
    pub fn of_change(&self) -> ChangeCoverage {
        let mut found = ChangeCoverage::default();
        for (file, change) in self.changed_c() {
            let (lines, affected) = (self.lines_of(file), self.affected_lines(file, change));
            let is_unknown = |side: usize| lines[side].is_none() && !affected[side].is_empty();
            // A header's declarations have no code, and its macros have theirs in other files.
            let is_header = file.extension().is_some_and(|extension| extension == "h");
            let is_unfollowed = if is_header { change.changes_a_macro } else { is_unknown(0) || is_unknown(1) };
            if is_unfollowed {
                found.unfollowed.push(file.into());
            }
            for (side, lines) in Side::COMPARED.into_iter().zip(lines).filter_map(|(side, lines)| Some((side, lines?)))
            {
                let (mut lines, mut affected) = (lines.clone(), side.of(&affected).clone());
                for (number, branch) in side.of(&change.branches) {
                    let first_block =
                        lines.range(branch.clone()).map(|(_, line)| line).find(|line| line.begins_block).cloned();
                    match first_block {
                        // A statement that has been optimised away has run if its branch has.
                        Some(first) => _ = lines.entry(*number).or_insert(first),
                        None => {
                            affected.remove(number);
                            found.merged.push((file.into(), side, *number));
                        }
                    }
                }
                found.tally.add(file, side, &lines, |line| affected.contains(&line), &self.reached(side));
            }
        }
        found
    }

    /// For each of the policy's counted files of C. `further` has been reached by cases that were not timed.
    pub fn of_files(&self, further: &Blocks) -> Vec<(PathBuf, Tally)> {
        let reached = &*self.reached(Side::Policy) | further;
        let files = self.counted[0].iter().flat_map(|code| &code.files);
        let tally = |(file, lines): (&PathBuf, &CountedLines)| {
            let (file, mut tally) = (within_tree(file), Tally::default());
            tally.add(file, Side::Policy, lines, |_| true, &reached);
            (file.into(), tally)
        };
        files.filter(|(file, _)| file.extension().is_some_and(|extension| extension == "c")).map(tally).collect()
    }
}

impl Tally {
    fn add(
        &mut self,
        file: &Path,
        side: Side,
        lines: &CountedLines,
        is_wanted: impl Fn(u32) -> bool,
        reached: &Blocks,
    ) {
        let mut is_in_stretch = false;
        for (&number, CountedLine { function, blocks, .. }) in lines {
            let is_unreached = is_wanted(number) && blocks.is_disjoint(reached);
            self.lines += u64::from(is_wanted(number));
            self.reached += u64::from(is_wanted(number) && !is_unreached);
            match self.unreached.last_mut().filter(|last| is_in_stretch && last.function == *function) {
                _ if !is_unreached => {}
                Some(stretch) => stretch.lines[1] = number,
                None => self.unreached.push(Stretch {
                    file: file.into(),
                    side,
                    lines: [number; 2],
                    function: function.clone(),
                }),
            }
            is_in_stretch = is_unreached;
        }
    }
}

impl ChangeCoverage {
    /// No further case could show more.
    pub fn lacks_only_merged_lines(&self) -> bool {
        !self.merged.is_empty() && self.tally.unreached.is_empty()
    }

    /// Was the whole change shown to run? A difference between the two in some case shows that at least a part did.
    pub fn is_shown(&self, has_visible_effect: bool) -> bool {
        let is_all_followed = self.tally.reached > 0 && self.unfollowed.is_empty();
        self.tally.unreached.is_empty() && self.merged.is_empty() && (has_visible_effect || is_all_followed)
    }
}

fn uncompared(entries: [&PolicyEntry; 2], counted: &[Option<CountedCode>; 2]) -> Option<Uncompared> {
    let [own, other] = entries;
    let are_servers = own.server().is_some() && other.server().is_some();
    if !own.is_native() && !other.is_native() {
        return None;
    } else if !are_servers && own.build().and(other.build()).is_none() {
        return Some(Uncompared::OtherKind);
    }
    let [Some(own_code), Some(other_code)] = counted else { return Some(Uncompared::NotBothCount) };
    match own_code.counted_by_one(other_code).filter(|_| are_servers) {
        Some(function) => Some(Uncompared::OnlyOneCounts { function: function.into() }),
        None => (own.has_assertions() != other.has_assertions()).then_some(Uncompared::OnlyOneAsserts),
    }
}
