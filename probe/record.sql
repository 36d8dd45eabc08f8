-- Recordings in the forms that prefetchsim reads.
\set ON_ERROR_STOP on

-- One line for `prefetchsim replay`.
CREATE FUNCTION record_case(name text, blocks int4[], resident int4[] DEFAULT '{}', stop_after int4 DEFAULT NULL)
RETURNS jsonb LANGUAGE sql AS $$
    SELECT probe_prepare('heap', resident);
    SELECT jsonb_build_object(
        'name', name, 'server', 'PostgreSQL ' || current_setting('server_version'),
        'io_method', current_setting('io_method'),
        'effective_io_concurrency', current_setting('effective_io_concurrency')::int,
        'io_combine_limit', (SELECT setting::int FROM pg_settings s WHERE s.name = 'io_combine_limit'),
        'max_pinned_buffers', t -> 'max_pinned_buffers', 'pin_limit', t -> 'pin_limit',
        'blocks', blocks, 'resident', resident, 'stop_after', stop_after,
        'expect', (SELECT jsonb_object_agg(key, t -> key)
                   FROM unnest('{distance,requested,reads,blocks_read,hits}'::text[]) key))
    FROM probe_trace('heap', blocks, coalesce(stop_after, -1)) t
$$;

-- One timed round, from a cold start, in the columns of runs.csv.
CREATE FUNCTION record_run(name text, items int4[], streamed bool, cpu_ns int4 DEFAULT 0)
RETURNS TABLE (trace text, io_method text, prefetch bool, effective_io_concurrency int4, cpu_ns_per_item int8,
               elapsed_ms numeric, io_wait_ms numeric) LANGUAGE sql AS $$
    SELECT probe_prepare('heap');
    SELECT name, current_setting('io_method'), streamed, current_setting('effective_io_concurrency')::int,
           ((t ->> 'spin_ms')::numeric * 1e6 / cardinality(items))::int8,
           (t ->> 'elapsed_ms')::numeric, (t ->> 'io_wait_ms')::numeric
    FROM probe_scan('heap', items, cardinality(items), 64, -1, cpu_ns, streamed) t
$$;
