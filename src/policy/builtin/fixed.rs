use super::Builtin;
use crate::base::limits;
use crate::base::settings::{Kind, settings};
use crate::policy::{Policy, Read, View};

pub const POLICY: Builtin = Builtin {
    settings: Fixed::SETTINGS,
    ..Builtin::new("fixed", "A constant distance.", |values| Box::new(Fixed::from_values(values)))
};

settings! {
    pub struct Fixed {
        /// Blocks to look ahead, within the stream's cap.
        distance: u32 = "32", Kind::Count(1, limits::DISTANCE as u64);
    }
}

impl Policy for Fixed {
    fn initial_distance(&mut self, _: &View) -> u32 {
        self.distance
    }

    fn on_hit(&mut self, _: &View) -> u32 {
        self.distance
    }

    fn on_read(&mut self, _: &View, _: Read) -> u32 {
        self.distance
    }
}
