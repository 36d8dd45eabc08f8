//! Compiled hooks against Rhai's interpreter, on random scripts.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Memory, Value, compile};
use crate::base::error::{Error, Source};
use crate::base::random::{Generator, Seed};
use crate::base::settings::Values;
use crate::base::units::{Block, Nanos, TableId};
use crate::policy::script::hooks::{Answer, HOOKS, Hook};
use crate::policy::script::interpreter::Interpreter;
use crate::policy::script::{Script, declarations};
use crate::policy::view::{Host, HostCall, ScanState, StreamState};
use crate::policy::{Read, View};

struct FixedHost;

impl Host for FixedHost {
    fn pay_for(&self, _: HostCall) {}

    fn clock_reading(&self) -> Nanos {
        Nanos(900)
    }

    fn last_read_time(&self) -> Nanos {
        Nanos(70)
    }

    fn is_cached(&self, _: TableId, _: Block) -> bool {
        true
    }

    fn fail(&self, _: Error) {}
}

/// In these templates `I` is an integer, `B` a bool, `S` some statements and `O` an operator on integers.
#[rustfmt::skip]
mod grammar {
    pub const INTEGERS: &[&str] = &["0", "3", "-2", "9223372036854775807", "x", "x", "this.a", "this.b", "s.distance",
        "s.queued", "s.inherited", "s.now", "s.read_time", "s.read_blocks", "this.bump()"];
    pub const COMPOUND_INTEGERS: &[&str] = &["(I O I)", "(I O I)", "min(I, I)", "max(x, I)", "abs(I)", "(-(I))",
        "(if B { I } else { I })", "({ S I })", "clamped(I, I)", "this.scaled(s, I)"];
    pub const BOOLS: &[&str] = &["true", "this.on", "s.waited", "s.stopped", "s.pending_is_cached",
        "(s.tuple_bound == ())", "(s.tuple_bound != 3)", "(x == true)", "(x < 2)"];
    pub const COMPOUND_BOOLS: &[&str] = &["(I < I)", "(I <= I)", "(I > I)", "(I >= I)", "(I == I)", "(B != B)",
        "(B && B)", "(B || B || B)", "(!B)"];
    pub const STATEMENTS: &[&str] = &["", "x += 1;", "this.a -= 1;", "this.bump();"];
    pub const COMPOUND_STATEMENTS: &[&str] = &["S S", "let x = I;", "x = I;", "x O= I;", "this.a = I;", "this.b O= I;",
        "this.on = B;", "if B { S }", "if B { S } else if B { S } else { S }", "if B { return I; }", "{ S }", "I;"];
    pub const OPERATORS: &[&str] = &["+", "+", "-", "*", "/", "%", "<<", ">>", "&", "|"];
}

fn expand(template: &str, depth: u32, draws: &mut Generator) -> String {
    let mut text = String::new();
    for symbol in template.chars() {
        let is_compound = depth > 0 && draws.random_bool(0.75);
        let choices = match symbol {
            'I' => {
                if is_compound {
                    grammar::COMPOUND_INTEGERS
                } else {
                    grammar::INTEGERS
                }
            }
            'B' => {
                if is_compound {
                    grammar::COMPOUND_BOOLS
                } else {
                    grammar::BOOLS
                }
            }
            'S' => {
                if is_compound {
                    grammar::COMPOUND_STATEMENTS
                } else {
                    grammar::STATEMENTS
                }
            }
            'O' => grammar::OPERATORS,
            _ => {
                text.push(symbol);
                continue;
            }
        };
        text += &expand(choices.choose(draws).unwrap(), depth.saturating_sub(1), draws);
    }
    text
}

fn source(text: String) -> Source {
    Source { name: "test.rhai".into(), text }
}

#[test]
fn a_compiled_hook_that_answers_has_rhai_s_answer_state_questions_and_operations() {
    const SCRIPTS: u64 = 3000;
    let mut answered = 0;
    for seed in 0..SCRIPTS {
        let draws = &mut Seed(seed).generator(0);
        let text = format!(
            "const STATE = #{{ a: 5, b: 2, on: false }};
            fn bump() {{ this.b += 1; this.b }}
            fn clamped(value, most) {{ if value > most {{ return most; }} value -= 1; value }}
            fn scaled(context, by) {{ this.a += 1; context.distance * by }}
            fn on_read(s) {{ this.scaled(s, clamped(this.bump(), 2)); let x = 2; {} }}",
            expand("S S abs(I)", 3, draws)
        );
        let script = Script::load(source(text.clone())).unwrap_or_else(|error| panic!("{error}"));
        let declared = declarations(&script.source).unwrap();
        let Ok(hook) = compile(&declared.ast, "on_read", &declared.fields()) else { continue };
        let stream = StreamState {
            readahead_distance: draws.random_range(1..9),
            pinned_buffers: 2,
            pending_read_nblocks: 1,
            ..Default::default()
        };
        let scan = ScanState { tuple_bound: draws.random::<bool>().then_some(3), ..Default::default() };
        let view = View { stream: &stream, scan: &scan, host: &FixedHost };
        let read = Read { first_block: 7, blocks: 2, waited: draws.random(), in_backend: false, attached: false };

        let mut rhai = Interpreter::new(&script, &declared, &Values::defaults(&[]));
        let mut memory = Memory { slots: vec![Value::UNIT; hook.slots], ..Memory::default() };
        rhai.copy_fields_to(&mut memory.slots);
        let (mut fields, mut asked) = (memory.slots[..3].to_vec(), Vec::new());
        if let Some(answer) = hook.call(&mut memory, &view, Some(read), 4.into(), u32::from_compiled) {
            let expected = rhai.call(&script.source, &declared, Hook::OnRead, &view, Some(read), 4);
            assert_eq!(Some(answer), expected.ok(), "{text}");
            rhai.copy_fields_to(&mut fields);
            rhai.move_questions_to(&mut asked);
            answered += 1;
        }
        assert_eq!((&memory.slots[..3], memory.asked), (&fields[..], asked), "{text}");
    }
    assert!(answered > SCRIPTS / 3, "only {answered} scripts were compiled and answered");
}

#[test]
fn every_hook_of_the_examples_is_compiled() {
    for text in [include_str!("../../../../examples/pg19.rhai"), include_str!("../../../../examples/proposal.rhai")] {
        let declared = declarations(&source(text.into())).unwrap();
        for hook in HOOKS.iter().filter(|hook| text.contains(&format!("fn {hook}("))) {
            assert!(compile(&declared.ast, hook, &declared.fields()).is_ok(), "{hook}");
        }
    }
}
