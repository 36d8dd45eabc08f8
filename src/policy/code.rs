//! A policy's own code, if it has any.

use super::{InFlight, Policy, QueueFull, Read, View};

/// The trait's defaults, which are version 18's rules.
struct Defaults;

impl Policy for Defaults {}

/// Without a policy inside, the defaults answer. Those are then inlined, which spares `off` and `doubling` five
/// indirect calls for each block.
#[derive(Default)]
pub struct Code(Option<Box<dyn Policy>>);

impl Code {
    pub fn of(policy: impl Policy + 'static) -> Self {
        Self(Some(Box::new(policy)))
    }
}

macro_rules! delegate {
    ($($method:ident($($read:ident)?) -> $answer:ty;)*) => {$(
        #[inline(always)]
        fn $method(&mut self, view: &View $(, $read: Read)?) -> $answer {
            match &mut self.0 {
                // The copy keeps the view out of memory on the other path.
                Some(policy) => policy.$method(&View { ..*view } $(, $read)?),
                None => Defaults.$method(view $(, $read)?),
            }
        }
    )*};
}

impl Policy for Code {
    delegate! {
        initial_distance() -> u32;
        on_hit() -> u32;
        on_read(read) -> u32;
        on_read_started(read) -> ();
        on_plain_read() -> ();
        look_further() -> bool;
        send_now() -> bool;
        read_in_backend() -> bool;
        allow_fast_path() -> bool;
        should_start() -> Option<bool>;
        should_drop() -> Option<bool>;
        batch_limit() -> Option<u32>;
        on_queue_full() -> Option<QueueFull>;
        should_yield() -> Option<bool>;
        on_in_flight() -> Option<InFlight>;
    }
}
