use super::Builtin;
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin =
    Builtin::new("2d+1", "Grows to 2d + 1 for a read, so that a lone miss outlasts the next hit.", |_| {
        Box::new(TwoDPlusOne)
    });

struct TwoDPlusOne;

impl Policy for TwoDPlusOne {
    fn on_read(&mut self, view: &View, _: Read) -> u32 {
        2 * view.distance() + 1
    }
}
