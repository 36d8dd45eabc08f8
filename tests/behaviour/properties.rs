//! What holds for any policy on any workload.

use std::sync::{Arc, Mutex};

use prefetchsim::{InFlight, Metrics, Policy, QueueFull, Read, Simulator, View};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Folder, seeded};

fn key(name: &'static str, values: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(values).prop_map(move |value| format!("{name} = {value}\n"))
}

/// The keys of a machine and a server.
pub fn servers() -> impl Strategy<Value = String> {
    let keys = vec![
        key("machine", &["'nvme'", "'hdd'", "'ebs-gp3'", "'page-server'", "'reference-vm'", "'query-vm'"]),
        key("device", &["{}", "{}", "{}", "{ per_batched_read = '20us', largest_request = 3, background_iops = 50 }"]),
        key("postgres.io_method", &["'worker'", "'io_uring'", "'sync'"]),
        key("postgres.direct_io", &["true", "false"]),
        key("postgres.io_workers", &["1", "3", "32"]),
        key("postgres.effective_io_concurrency", &["0", "1", "2", "16", "200"]),
        key("postgres.io_combine_limit", &["1", "3", "16"]),
        key("postgres.io_max_concurrency", &["1", "64"]),
        key("postgres.shared_buffers", &["'256kB'", "'16MB'", "'4GB'"]),
        key("cpu.per_tuple", &["'0'", "'100ns'", "'50us'"]),
        key("cache.heap", &["'cold'", "'cold'", "'os'", "0.5", "0.95"]),
        key("cache.index", &["'cold'", "'cached'"]),
        key("workload.items_per_leaf", &["1", "7", "366"]),
    ];
    keys.prop_map(|keys| keys.concat())
}

pub fn layouts() -> impl Strategy<Value = String> {
    let keys = vec![
        key("workload.layout", &["'sequential'", "'random'", "'cyclic'", "'shuffle'", "'runs'", "'zipf'"]),
        key("workload.rows_per_page", &["1", "5", "61"]),
        key("workload.direction", &["'forward'", "'backward'"]),
    ];
    keys.prop_map(|keys| keys.concat())
}

/// One `[[join]]`, on a table of its own or on the outer one.
fn joins() -> impl Strategy<Value = String> {
    let keys = vec![
        select(&[
            "kind = 'nested-loop'\n",
            "kind = 'nested-loop'\nscan.kind = 'bitmap'\n",
            "kind = 'nested-loop'\nprobes.keys = 'ascending'\nconsumer.all_visible = 0.7\n",
            "kind = 'merge'\nscan.max_batches = 2\n",
            "kind = 'merge'\nprobes.gap = 3\n",
            "kind = 'merge'\nskip_mark_restore = true\n",
        ])
        .prop_map(String::from)
        .boxed(),
        key(
            "workload",
            &[
                "{ direction = 'backward' }",
                "{ layout = 'random', rows = 900, rows_per_page = 2, items_per_leaf = 7 }",
                "{ layout = 'sequential', rows = 3000, rows_per_page = 3 }",
                "{ layout = 'shuffle', rows = 200, rows_per_page = 5, items_per_leaf = 1 }",
            ],
        )
        .boxed(),
        key("probes.entries", &["1", "30", "{ distribution = 'uniform', min = 0, max = 9 }"]).boxed(),
        key("probes.taken", &["1", "6", "{ distribution = 'geometric', mean = 4 }"]).boxed(),
        key("probes.repeats", &["0", "0.4"]).boxed(),
    ];
    keys.prop_map(|keys| format!("[[join]]\n{}", keys.concat()))
}

/// Gives random answers, checks the limits at every question, and notes each block that the scan switches to.
struct Erratic {
    state: u64,
    seen: Arc<Mutex<Vec<u32>>>,
}

impl Erratic {
    fn draw(&mut self, view: &View, bound: u32) -> u32 {
        assert!((1..=view.max_pinned()).contains(&view.distance()));
        assert!(view.queued() + view.pending() <= view.max_pinned() && view.open_reads() <= view.max_ios());
        assert!(view.pending() <= view.io_combine_limit() && view.batches_ahead() < view.max_batches());
        let mut seen = self.seen.lock().unwrap();
        if view.switches() > seen.len() as u64 {
            seen.push(view.block());
        }
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as u32 % bound
    }
}

macro_rules! answers {
    ($($method:ident -> $answer:ty = $bound:literal, $convert:expr;)*) => {$(
        fn $method(&mut self, view: &View) -> $answer {
            $convert(self.draw(view, $bound))
        }
    )*};
}

impl Policy for Erratic {
    answers! {
        initial_distance -> u32 = 500, |n| n;
        on_hit -> u32 = 40, |n| n;
        look_further -> bool = 8, |n| n > 0;
        send_now -> bool = 4, |n| n == 0;
        read_in_backend -> bool = 6, |n| n == 0;
        should_start -> Option<bool> = 3, |n| Some(n == 0);
        should_drop -> Option<bool> = 60, |n| Some(n == 0);
        batch_limit -> Option<u32> = 9, Some;
        should_yield -> Option<bool> = 5, |n| Some(n == 0);
        on_queue_full -> Option<QueueFull> = 3, |n| Some([QueueFull::Pause, QueueFull::Reset, QueueFull::ResetAtOnce][n as usize]);
        on_in_flight -> Option<InFlight> = 2, |n| Some([InFlight::Wait, InFlight::Attach][n as usize]);
    }

    fn on_read(&mut self, view: &View, _: Read) -> u32 {
        self.draw(view, u32::MAX)
    }
}

pub fn assert_accounts_add_up(m: &Metrics, has_worker: bool) {
    let close = |whole: f64, parts: &[f64]| (whole - parts.iter().sum::<f64>()).abs() <= 1e-9 * m.elapsed_ms;
    let parts = [m.cpu_ms, m.heap_wait_ms, m.hidden_wait_ms, m.index_wait_ms];
    // The parts of a parallel scan are summed over its two processes.
    let processes = parts.iter().sum::<f64>() / m.elapsed_ms;
    assert!(if has_worker { (1.0..2.0 + 1e-9).contains(&processes) } else { close(m.elapsed_ms, &parts) }, "{m:?}");
    let own = [m.wait_synchronous_ms, m.wait_distance_ms, m.wait_stopped_ms, m.wait_ending_ms];
    let below = [m.wait_pins_ms, m.wait_slots_ms, m.wait_workers_ms, m.wait_device_ms];
    assert!(close(m.heap_wait_ms, &[own, below].concat()), "{m:?}");
    assert_eq!(m.histogram.iter().sum::<u64>(), m.lookahead_samples);
    assert!(m.peak_pinned <= m.pin_capacity && m.wasted_heap_blocks <= m.heap_blocks_read, "{m:?}");
}

proptest! {
    #![proptest_config(seeded(200))]

    /// The engine itself asserts, in this build, that the page it hands over is the block's.
    #[test]
    fn whatever_a_policy_answers_every_entry_comes_once_and_in_order(
        server in servers(),
        runs in prop::collection::vec((0..120u32, 1..12u32, 1..4usize), 1..60),
        (state, max_batches, recent_blocks) in (any::<u64>(), 1..9u32, 0..3u32),
    ) {
        let repeated = |(first, pages, rows)| (first..first + pages).flat_map(move |block: u32| vec![block; rows]);
        let mut blocks: Vec<u32> = runs.into_iter().flat_map(repeated).collect();
        let (folder, seen) = (Folder::new(), Arc::new(Mutex::new(Vec::new())));
        folder.write("trace", blocks.iter().map(|block| format!("{block}\n")).collect::<String>());
        let notes = seen.clone();
        let simulator = Simulator::new().with_policy("erratic", "doubling", move || Erratic { state, seen: notes.clone() })?;
        let runs = simulator.run_toml(&format!(
            "{server}workload.path = '{}'
            scan.max_batches = {max_batches}
            policy = [{{ use = 'erratic', recent_blocks = {recent_blocks} }}]",
            folder.path("trace").display()
        ))?;
        assert_accounts_add_up(&runs[0].metrics, false);
        prop_assert_eq!(runs[0].metrics.rows, blocks.len() as u64);
        blocks.dedup();
        prop_assert_eq!(&*seen.lock().unwrap(), &blocks);
    }

    /// The engine itself asserts that no pin and no read is left at the end, and that no backend is stuck. The smallest
    /// servers allow a backend one pin and one read.
    #[test]
    fn the_scans_of_a_join_share_any_allowance_and_add_up_to_the_backend(
        (server, layout) in (servers(), layouts()),
        joins in prop::collection::vec(joins(), 1..3),
        (state, workers) in (any::<u64>(), select(&[0, 0, 0, 1][..])),
        consumer in key("consumer", &["{ limit = 40 }", "{ limit = 6, queries = 3 }", "{ limit = 9, filter = 0.3, rescans = 2 }"]),
    ) {
        let simulator = Simulator::new().with_policy("erratic", "doubling", move || Erratic { state, seen: Arc::default() })?;
        let runs = simulator.run_toml(&format!(
            "{server}{layout}{consumer}workload.rows = 500
            scan.parallel_workers = {workers}
            policy = ['clairvoyant', 'off', 'doubling', 'pg19', 'proposal', 'adaptive', 'erratic']
            {}",
            joins.concat()
        ))?;
        let (clairvoyant, off) = (&runs[0].metrics, &runs[1].metrics);
        prop_assert!(clairvoyant.elapsed_ms <= off.elapsed_ms);
        for run in &runs {
            let sum = |figure: fn(&Metrics) -> f64| run.scans.iter().map(|scan| figure(&scan.metrics)).sum::<f64>();
            let figures: [fn(&Metrics) -> f64; 5] =
                [|m| m.elapsed_ms, |m| m.cpu_ms, |m| m.heap_wait_ms, |m| m.device_reads as f64, |m| m.wasted_heap_blocks as f64];
            prop_assert!(figures.iter().all(|figure| (sum(*figure) - figure(&run.metrics)).abs() < 1e-6));
            prop_assert!(run.scans.len() == 1 + joins.len() && run.metrics.elapsed_ms >= clairvoyant.lower_bound_ms.unwrap());
            assert_accounts_add_up(&run.metrics, workers > 0);
            // Each process of a parallel merge join goes through the inner index, as far as its own rows take it.
            if workers == 0 {
                run.scans.iter().for_each(|scan| assert_accounts_add_up(&scan.metrics, false));
                prop_assert_eq!(run.metrics.rows, off.rows);
            }
        }
    }

    #[test]
    fn every_policy_keeps_the_limits_and_none_beats_the_lower_bound(
        (server, layout) in (servers(), layouts()),
        (rows, max_batches, seed) in (1..2500u64, 1..70u32, 0..1000u32),
        consumer in key("consumer", &[
            "{}", "{ stop_after = 300 }", "{ limit = 9, rescans = 12 }", "{ limit = 40, queries = 5 }",
            "{ restore_every = 50, restore_back = 9 }", "{ all_visible = 0.8 }",
        ]),
        queue_full in select(&["pause", "reset", "reset-at-once"][..]),
    ) {
        let runs = Simulator::new().run_toml(&format!(
            "{server}{layout}{consumer}workload.rows = {rows}
            seed = {seed}
            scan.max_batches = {max_batches}
            policy = ['clairvoyant', 'off', 'fixed', 'doubling', '2d+1', 'no-decay', 'cost-model', 'yield', 'pg19', 'adaptive', 'proposal']
            sweep.'policy.queue_full' = ['{queue_full}']"
        ))?;
        let (clairvoyant, off) = (&runs[0].metrics, &runs[1].metrics);
        prop_assert!(clairvoyant.elapsed_ms <= off.elapsed_ms);
        for run in &runs {
            let m = &run.metrics;
            assert_accounts_add_up(m, false);
            prop_assert!(m.rows == off.rows && m.peak_batches <= max_batches, "{}: {m:?}", run.policy);
            prop_assert!(m.elapsed_ms >= clairvoyant.lower_bound_ms.unwrap(), "{}: {m:?}", run.policy);
        }
    }
}
