//! The stream of a PostgreSQL that the user has built. Their C decides, and stands on the same buffer manager as ours.
//!
//! Its private variables are out of reach. What is known of it here is what has crossed its boundary, and every
//! crossing is checked, since the code may be wrong.

mod ledger;
mod recorder;
mod requests;

use std::sync::Arc;

use super::{Context, ReadStream, Source, Stop, StreamOptions};
use crate::engine::backend::Halt;
use crate::engine::config::{IoMethod, Postgres};
use crate::engine::observe::{CrossingKind, IoStats, Mean, Observation};
use crate::engine::world::buffers::Buffer;
use crate::native::Instance;
use crate::native::calls::{Calls, Escape, Statistics, StreamSettings};
use crate::policy::ServerCode;
use crate::policy::view::StreamState;
use ledger::Ledger;
use recorder::Recorder;
use requests::{Phase, Requests};

const NEXT_BUFFER: &str = "read_stream_next_buffer";

pub struct ServerStream {
    code: Arc<ServerCode>,
    instance: Instance,
    options: StreamOptions,
    settings: StreamSettings,
    ledger: Ledger,
}

impl ServerStream {
    pub fn new(code: Arc<ServerCode>, instance: Instance, postgres: &Postgres, options: StreamOptions) -> Self {
        let pool = postgres.worker_pool();
        let settings = StreamSettings {
            effective_io_concurrency: postgres.effective_io_concurrency,
            io_combine_limit: postgres.io_combine_limit,
            io_max_concurrency: postgres.io_handles(),
            min_workers: pool.min_workers,
            max_workers: pool.max_workers,
            shared_buffers: postgres.buffers() as u32,
            max_connections: postgres.max_connections as u32,
            pin_limit: options.pin_limit,
            strategy_pin_limit: options.strategy_pins.or(options.ring_buffers).unwrap_or(0),
            local_pin_limit: options.local_pins.unwrap_or(0),
            uses_sync: postgres.io_method == IoMethod::Sync,
            uses_io_uring: postgres.io_method == IoMethod::IoUring,
            direct_io: postgres.direct_io,
            batch_mode: options.batch_mode,
            is_sequential: options.is_sequential,
            has_per_buffer_data: options.has_per_buffer_data,
            is_for_maintenance: options.is_for_maintenance,
            is_full: options.is_full,
            is_of_catalog: options.is_of_catalog,
            lacks_relation: options.lacks_relation,
            keeps_statistics: code.build.has_statistics && !options.lacks_statistics,
        };
        let ledger = Ledger::new(StreamState { max_pinned_buffers: options.max_pinned, ..postgres.stream_state() });
        Self { code, instance, options, settings, ledger }
    }

    /// `call` enters the C code at the `function` of that name, and `check` looks at what it has left.
    fn enter<S: Source, Returned, T>(
        &mut self,
        cx: &mut Context<S>,
        phase: Phase,
        function: &str,
        call: impl FnOnce(&Instance, &mut dyn Calls) -> Result<Returned, Escape>,
        check: impl FnOnce(&mut Requests<S>, Returned) -> Result<T, Escape>,
    ) -> Result<T, Halt> {
        let is_logged = cx.call_log().is_some();
        let mut requests = Requests::new(cx, &mut self.ledger, &self.code, &self.options, phase);
        let returned = if is_logged {
            let mut recorder = Recorder(&mut requests);
            recorder.note(CrossingKind::Entry, format!("{function}(stream {})", 1 + self.instance.scan()));
            call(&self.instance, &mut recorder)
        } else {
            call(&self.instance, &mut requests)
        };
        let answer = returned.and_then(|returned| check(&mut requests, returned)).map_err(|Escape| Halt)?;
        if requests.in_batch_mode {
            requests.fail("returned without leaving batch mode");
            return Err(Halt);
        }
        Ok(answer)
    }

    fn resume_from(&mut self, cx: &mut Context<impl Source>, stop: Stop) -> Result<(), Halt> {
        if self.ledger.stop == Some(stop) {
            self.ledger.set_stop(None);
            self.enter(cx, Phase::Running, "read_stream_resume", Instance::resume, |_, ()| Ok(()))?;
        }
        Ok(())
    }

    fn empty(
        &mut self,
        cx: &mut Context<impl Source>,
        function: &str,
        call: fn(&Instance, &mut dyn Calls) -> Result<(), Escape>,
    ) -> Result<(), Halt> {
        self.ledger.set_stop(Some(Stop::End));
        if self.options.is_read_to_end && self.ledger.owes_nothing() {
            self.enter(cx, Phase::Exhausted, NEXT_BUFFER, Instance::next_buffer, |requests, buffer| {
                requests.check_has_ended(buffer)
            })?;
        }
        self.enter(cx, Phase::Emptying, function, call, |requests, ()| requests.check_nothing_is_held())?;
        self.ledger.restart();
        self.report_statistics(cx);
        Ok(())
    }

    fn report_statistics(&self, cx: &mut Context<impl Source>) {
        if self.settings.keeps_statistics {
            let statistics = self.instance.take_statistics();
            cx.note(Observation::StreamStatistics { io: io_stats(&statistics), capacity: statistics.capacity as u32 });
        }
    }
}

fn io_stats(counted: &Statistics) -> IoStats {
    IoStats {
        pinned: Mean::of(counted.pinned_sum, counted.deliveries),
        max_pinned: counted.most_pinned as u32,
        read_blocks: Mean::of(counted.read_blocks, counted.reads),
        open_reads: Mean::of(counted.open_reads_sum, counted.reads),
        waits: counted.waits,
        ..IoStats::default()
    }
}

impl ReadStream for ServerStream {
    const IS_OPAQUE: bool = true;

    fn state(&self) -> &StreamState {
        &self.ledger.state
    }

    fn begin(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        cx.charge(|cpu| cpu.stream_setup);
        cx.note(Observation::StreamCreated { max_pinned: 0 });
        let (code, settings) = (self.code.clone(), self.settings);
        let begin = |instance: &Instance, calls: &mut dyn Calls| {
            instance.begin(calls, &settings, &code.arguments)?;
            Ok(settings.keeps_statistics.then(|| instance.take_statistics().capacity))
        };
        self.enter(cx, Phase::Beginning, "read_stream_begin", begin, |requests, capacity| {
            requests.check_capacity(capacity)
        })
    }

    fn next(&mut self, cx: &mut Context<impl Source>) -> Result<Option<Buffer>, Halt> {
        if self.ledger.state.pinned_buffers == 0 {
            self.resume_from(cx, Stop::Yield)?;
        }
        self.enter(cx, Phase::Running, NEXT_BUFFER, Instance::next_buffer, |requests, buffer| {
            if requests.cx.call_log().is_some() {
                Recorder(requests).note(CrossingKind::Request, format!("return buffer {buffer}"));
            }
            requests.deliver(buffer).map(Some)
        })
    }

    fn resume(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        self.resume_from(cx, Stop::Pause)
    }

    fn reset(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        cx.note(Observation::Reset { calls: 0 });
        self.empty(cx, "read_stream_reset", Instance::reset)
    }

    fn explain(&mut self, cx: &mut Context<impl Source>) -> &[Buffer] {
        self.report_statistics(cx);
        &self.ledger.forwarded
    }

    fn end(&mut self, cx: &mut Context<impl Source>) -> Result<(), Halt> {
        self.empty(cx, "read_stream_end", Instance::end)
    }
}
