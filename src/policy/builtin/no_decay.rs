use super::Builtin;
use crate::policy::{Policy, View};

pub const POLICY: Builtin =
    Builtin::new("no-decay", "Doubles for a read, and never shrinks for a hit.", |_| Box::new(NoDecay));

struct NoDecay;

impl Policy for NoDecay {
    fn on_hit(&mut self, view: &View) -> u32 {
        view.distance()
    }
}
