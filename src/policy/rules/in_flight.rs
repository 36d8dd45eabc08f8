use crate::base::settings::choice;

choice! {
    /// What look-ahead does about a block that is already being read.
    #[non_exhaustive]
    pub enum InFlight {
        /// Block until the read is complete, as version 18 does. This is the hidden wait.
        Wait = "wait",
        /// Open a one-block read that shares the running one and go on, as version 19 does.
        Attach = "attach",
    }
}
