//! `read_stream_look_ahead`: takes blocks from the source, gathers neighbours, and decides when to start them.

use super::{Context, Source, Stream};
use crate::base::units::Block;
use crate::engine::observe::Observation;

impl Stream {
    pub(super) async fn look_ahead(&mut self, cx: &mut Context<'_, impl Source>) {
        // A block that does not continue the pending read, and so must wait until all of that has been started.
        let mut next_run = None;
        loop {
            let state = &self.state;
            let is_last = next_run.is_none() && !self.wants_block(cx);
            let starts = match is_last {
                // With nothing queued the consumer needs the pending read next, however short it is.
                true => state.open < state.max_ios && state.pending > 0 && (state.queued == 0 || self.should_send(cx)),
                false => next_run.is_some() || self.should_send(cx),
            };
            if starts {
                let has_started = self.start_pending(cx).await;
                if !has_started || (next_run.is_some() && self.state.open == self.state.max_ios) {
                    self.unget(cx, next_run);
                    break;
                }
            } else if !is_last {
                next_run = self.get_block(cx).await.filter(|block| !self.extend_pending(cx, *block));
            }
            if let Some(block) = next_run.take_if(|_| self.state.pending == 0) {
                (self.state.pending_first, self.state.pending) = (block, 1);
            }
            if is_last {
                break;
            }
        }
        if !cx.backend.staged.is_empty() {
            Box::pin(cx.backend.submit_staged()).await;
        }
    }

    async fn get_block(&mut self, cx: &mut Context<'_, impl Source>) -> Option<Block> {
        cx.backend.note(Observation::BlockRequested { distance: self.state.distance });
        if self.ungot.is_some() {
            return self.ungot.take();
        }
        let answer = cx.source.next_block(&mut cx.backend, &mut cx.policy, &self.state).await;
        answer.inspect_err(|stop| self.set_stop(Some(*stop))).ok()
    }

    fn unget(&mut self, cx: &mut Context<impl Source>, block: Option<Block>) {
        if block.is_some() {
            self.ungot = block;
            cx.backend.note(Observation::Unget);
        }
    }

    /// Adds `block` to the pending read if it is a neighbour.
    fn extend_pending(&mut self, cx: &Context<impl Source>, block: Block) -> bool {
        let state = &mut self.state;
        state.sequential = block == state.pending_first + state.pending && !self.descending.is_pending;
        if state.sequential && state.pending > 0 {
            state.pending += 1;
            return true;
        }
        cx.policy.rules.combine_backward && self.extend_downward(block)
    }

    fn wants_block(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        let ahead = state.queued + state.pending;
        !state.stopped
            && state.open < state.max_ios
            && ahead < state.max_pinned
            && (ahead == 0 || cx.ask(state, |policy, view| policy.hooks.look_further(view)))
    }

    fn should_send(&self, cx: &mut Context<impl Source>) -> bool {
        let state = &self.state;
        state.pending > 0
            && (state.pending == state.io_combine_limit
                || state.stopped
                || cx.ask(state, |policy, view| policy.hooks.send_now(view)))
    }
}
