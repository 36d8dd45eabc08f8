-- The server, and the table that :'table' names. A tablespace can override effective_io_concurrency.
SELECT jsonb_build_object(
    'version', current_setting('server_version_num')::int,
    'settings', (SELECT json_object_agg(name, setting) FROM pg_settings
                 WHERE name LIKE 'io\_%' OR name IN ('effective_io_concurrency', 'block_size', 'shared_buffers',
                                                     'max_connections', 'debug_io_direct', 'enable_indexscan_prefetch')),
    'extensions', (SELECT json_object_agg(extname, extnamespace::regnamespace::text) FROM pg_extension),
    'table', (
        SELECT json_build_object(
            'name', c.oid::regclass::text,
            'literal', quote_literal(c.oid::regclass::text),
            'pages', pg_relation_size(c.oid) / 8192,
            'toast_pages', coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)) / 8192, 0),
            'io_concurrency', (
                SELECT option_value::int FROM pg_tablespace t, pg_options_to_table(t.spcoptions)
                WHERE option_name = 'effective_io_concurrency' AND t.oid = coalesce(
                    nullif(c.reltablespace, 0), (SELECT dattablespace FROM pg_database WHERE datname = current_database()))))
        FROM pg_class c WHERE c.oid = :'table'::regclass))
