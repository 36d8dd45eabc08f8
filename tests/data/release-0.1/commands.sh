# The commands in the docs of release 0.1, with a shorter calibration. This file never changes.
cat > idea.rhai <<'END'
const BASE = "pg19";

fn on_read(s) {
    if s.waited { 2 * s.distance + 1 } else { s.distance }
}
END
prefetchsim review idea.rhai --baseline pg19 --out review
prefetchsim run orders --policy doubling --format explain --out why --perfetto why/trace.json
prefetchsim run anti-join --policy '{use="doubling", start="immediately", yield_rule="v11"}' --policy pg19
cat > patient.rhai <<'END'
const BASE = "doubling";            // the default; it lends the other hooks and its rule keys
const PARAMS = #{ patience: 16 };   // keys that a scenario can set and sweep
const STATE = #{ hits: 0 };         // each query starts with a fresh copy

fn on_hit(s) {
    this.hits += 1;
    if this.hits > this.patience { s.distance - 1 } else { s.distance }
}

fn on_read(s) {
    this.hits = 0;
    s.inherited
}
END
prefetchsim run orders --policy patient.rhai --set 'sweep.policy.patience=[0, 16, 64, 256]'
cat > half-decay.rhai <<'END'
const STATE = #{ hits: 0 };
fn on_hit(s) {
    this.hits += 1;
    s.distance - this.hits % 2
}
END
prefetchsim run periodic --policy doubling --policy half-decay.rhai
prefetchsim review half-decay.rhai --baseline doubling --out review
cat > ours.toml <<'END'
[[group]]
name = "our reporting query"
question = 2
machine = "ebs-gp3"
workload = { layout = "random", rows = 50_000 }
sweep = { "cache.heap" = [0.5, 0.9, 0.99] }
END
prefetchsim list suite > built-in.toml
prefetchsim review pg19 --baseline doubling --suite ours.toml --hunt-cases 0 --max-regression 5%
prefetchsim hunt half-decay.rhai --baseline no-decay --cases 500 --out hunt
prefetchsim run hunt/worst.toml
prefetchsim run orders --policy doubling --out out
prefetchsim merge out --format markdown
prefetchsim run periodic --policy doubling --format explain
cat > sweep.toml <<'END'
repeats = 5
policy = ["doubling", "pg19"]

[workload]
layout = "random"
rows = 20_000
rows_per_page = 1

[sweep]
"cache.heap" = [0.5, 0.9, 0.99]
"device.latency" = { from = "50us", to = "5ms", steps = 5, scale = "log" }
"postgres.effective_io_concurrency" = { from = 4, to = 16, factor = 2 }   # or step = 6
"postgres.io_workers" = [2, 4, 8]
together = [["postgres.effective_io_concurrency", "postgres.io_workers"]]
END
prefetchsim run sweep.toml --out sweep
prefetchsim run sweep.toml --set cache.heap=0.9 --set 'sweep.policy.start=["immediately","second-batch"]'
prefetchsim threshold --policy doubling --period 8 32 100 256 --out thresholds
cat > mixed.toml <<'END'
format = 1
machine = "ebs-io2"

[workload]
layout = "random"
rows = 200_000

[cache]
heap = 0.9                  # the share of pages that is cached
index = "cached"

[postgres]
io_method = "io_uring"

[consumer]
limit = 20_000

[[policy]]
use = "doubling"

[[policy]]
use = "fixed"
name = "fixed at 64"
distance = 64
END
prefetchsim run mixed.toml
prefetchsim run mixed.toml --policy pg19 --policy 'fixed at 64' --set device.latency=1ms --set policy.start=immediately
prefetchsim list
prefetchsim list anti-join > my-join.toml
prefetchsim schema > scenario.schema.json
prefetchsim completions bash > prefetchsim.bash
cat > small.csv <<'END'
# prefetchsim trace format 1
# inner_pages: cached
leaf,block,cached,all_visible,leaf_cached
1,0,t,t,t
1,7,f,t,t
2,8,f,f,f
END
prefetchsim run --set workload.path=small.csv --set cache.heap=trace --set cache.index=trace
prefetchsim list ebs-gp3 > my-disk.toml
prefetchsim run orders --set machine=my-disk.toml
prefetchsim calibrate tests/data/timing/few-runs.csv tests/data/timing/fio/*.json --out vm.toml --plots fit
