//! The code that was compiled with `-fsanitize-coverage=trace-pc`: its basic blocks, and the source lines in each.
//!
//! The compiler lists no blocks. It only puts a call of one hook in each, so the calls are found by disassembling.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::compiler;
use super::machine_code::{BLOCK_SPACING, Binary, CodeAddress, DebugInfo};
use crate::base::error::Result;

pub(super) const HOOK: &str = "__sanitizer_cov_trace_pc";

/// A line that has machine code.
#[derive(Clone, Default)]
pub struct CountedLine {
    pub function: String,
    /// It has run if any of these has.
    pub blocks: BTreeSet<CodeAddress>,
    /// A call of the hook has this line, as it does if the line is the first of its block.
    pub begins_block: bool,
}

pub type CountedLines = BTreeMap<u32, CountedLine>;

#[derive(Default)]
pub struct CountedCode {
    /// There are none without debug information.
    pub files: BTreeMap<PathBuf, CountedLines>,
    /// Whether each function is counted. That is unknown if several have its name.
    functions: HashMap<String, Option<bool>>,
    binaries: Vec<CodeAddress>,
}

/// What an instruction means for the blocks around it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    CallsHook,
    /// A function may end by jumping to the hook, which then cannot tell where it was called from.
    JumpsToHook,
    Jumps,
    GoesOn,
}

impl Flow {
    /// For x86-64 and for ARM64.
    fn of(instruction: &str) -> Self {
        let is_prefix = |word: &&str| ["addr32", "bnd", "notrack", "repz"].contains(word);
        let mnemonic = instruction.split_whitespace().find(|word| !is_prefix(word)).unwrap_or_default();
        let target = instruction.rsplit_once('<').and_then(|(_, name)| name.split(['@', '>']).next());
        match mnemonic {
            "call" | "callq" | "bl" if target == Some(HOOK) => Self::CallsHook,
            "jmp" | "jmpq" | "b" if target == Some(HOOK) => Self::JumpsToHook,
            "ret" | "retq" | "b" | "br" | "cbz" | "cbnz" | "tbz" | "tbnz" => Self::Jumps,
            _ if mnemonic.starts_with('j') || mnemonic.starts_with("b.") => Self::Jumps,
            _ => Self::GoesOn,
        }
    }
}

#[derive(Default)]
struct Function {
    name: String,
    instructions: Vec<(u64, Flow)>,
}

impl CountedCode {
    pub fn of(binaries: &[Binary]) -> Result<Self> {
        let mut code = Self::default();
        for binary in binaries {
            code.binaries.push(binary.address_of(0));
            let (debug_info, mut function) = (binary.debug_info(), Function::default());
            compiler::disassemble(&binary.path, |line| {
                if let Some((_, name)) = line.strip_suffix(">:").and_then(|header| header.split_once('<')) {
                    let next = Function { name: name.into(), instructions: Vec::new() };
                    code.add(&std::mem::replace(&mut function, next), binary, debug_info.as_ref());
                } else if let Some((offset, instruction)) = line.split_once(':')
                    && let Ok(offset) = u64::from_str_radix(offset.trim(), 16)
                {
                    function.instructions.push((offset, Flow::of(instruction)));
                }
            })?;
            code.add(&function, binary, debug_info.as_ref());
        }
        Ok(code)
    }

    fn add(&mut self, function: &Function, binary: &Binary, debug_info: Option<&DebugInfo>) {
        let is_counted =
            function.instructions.iter().any(|(_, flow)| matches!(flow, Flow::CallsHook | Flow::JumpsToHook));
        self.functions.entry(function.name.clone()).and_modify(|known| *known = None).or_insert(Some(is_counted));
        let Some(debug_info) = debug_info.filter(|_| is_counted) else { return };
        for ((offset, flow), return_offset) in blocks_of_instructions(&function.instructions) {
            let block = binary.address_of(return_offset - return_offset % BLOCK_SPACING);
            for source in debug_info.lines_at(offset) {
                let line = self.files.entry(source.file).or_default().entry(source.line).or_default();
                line.function = source.function;
                line.blocks.insert(block);
                line.begins_block |= flow == Flow::CallsHook;
            }
        }
    }

    /// The lines of the file that has this path within its tree.
    pub fn lines_of(&self, file: &Path) -> Option<&CountedLines> {
        self.files.iter().find(|(path, _)| path.ends_with(file)).map(|(_, lines)| lines)
    }

    /// A function that both have and only one counts, so that their counts cannot be compared.
    pub fn counted_by_one(&self, other: &Self) -> Option<&str> {
        if self.binaries != other.binaries {
            return Some("the program or of some module");
        }
        let differs = |name: &&String| {
            let both = self.functions[*name].zip(other.functions.get(*name).copied().flatten());
            both.is_some_and(|(own, other)| own != other) && !name.contains(['@', '.'])
        };
        self.functions.keys().filter(differs).min().map(String::as_str)
    }
}

/// Pairs each instruction with the return address of the hook's call that shows whether it has run. Within a stretch that
/// has no jump, that is the nearest call before it, or else the first. A stretch without a call is left out.
fn blocks_of_instructions(instructions: &[(u64, Flow)]) -> Vec<((u64, Flow), u64)> {
    let mut paired = Vec::new();
    for stretch in instructions.split_inclusive(|(_, flow)| matches!(flow, Flow::Jumps | Flow::JumpsToHook)) {
        let return_offset =
            |place: usize| Some(stretch.get(place + 1).filter(|_| stretch[place].1 == Flow::CallsHook)?.0);
        let Some(mut block) = (0..stretch.len()).find_map(return_offset) else { continue };
        for (place, instruction) in stretch.iter().enumerate() {
            block = return_offset(place).unwrap_or(block);
            paired.push((*instruction, block));
        }
    }
    paired
}
