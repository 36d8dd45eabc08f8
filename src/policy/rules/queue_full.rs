use crate::base::settings::choice;

choice! {
    /// What a full batch queue does.
    #[non_exhaustive]
    pub enum QueueFull {
        /// Keep the distance, and go on when the scan frees a batch.
        Pause = "pause",
        /// End the stream, use up every loaded batch, then reset it: the patch of July 2025.
        Reset = "reset",
        /// Reset the stream at the next fetch, and request its queued blocks again: the patch of January 2026.
        ResetAtOnce = "reset-at-once",
    }
}
