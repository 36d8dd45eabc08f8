-- The indexes that :'index' could name, best match first. The server quotes every piece of SQL.
SELECT coalesce(json_agg(json_build_object(
    'name', format('%I.%I', n.nspname, c.relname),
    'literal', quote_literal(format('%I.%I', n.nspname, c.relname)),
    'table', i.indrelid::regclass::text,
    'table_literal', quote_literal(i.indrelid::regclass::text),
    'rank', found.rank,
    'method', am.amname,
    'usable', c.relkind = 'i' AND i.indisvalid,
    'entries', c.reltuples,
    'pages', c.relpages,
    'predicate', pg_get_expr(i.indpred, i.indrelid),
    'keys', (
        SELECT json_agg(json_build_object(
            'expression', format('(%s)', pg_get_indexdef(c.oid, k + 1, true))
                || CASE WHEN i.indcollation[k] = 0 THEN '' ELSE ' COLLATE ' || i.indcollation[k]::regcollation END,
            'descending', i.indoption[k] & 1 = 1,
            'nulls_first', i.indoption[k] & 2 = 2,
            'operators', (
                SELECT json_agg(format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname) ORDER BY a.amopstrategy)
                FROM pg_opclass oc
                JOIN pg_amop a ON a.amopfamily = oc.opcfamily AND a.amoplefttype = oc.opcintype AND a.amoprighttype = oc.opcintype
                JOIN pg_operator o ON o.oid = a.amopopr
                WHERE oc.oid = i.indclass[k])) ORDER BY k)
        FROM generate_series(0, i.indnkeyatts - 1) k WHERE am.amname = 'btree')) ORDER BY found.rank), '[]')
FROM pg_index i
JOIN pg_class c ON c.oid = i.indexrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_am am ON am.oid = c.relam,
LATERAL (
    SELECT min(CASE WHEN spelling = :'index' THEN 0 ELSE 2 END + (NOT pg_table_is_visible(c.oid))::int) AS rank
    FROM unnest(ARRAY[c.relname::text, '"' || replace(c.relname, '"', '""') || '"']) name,
         unnest(ARRAY['', n.nspname || '.', '"' || replace(n.nspname, '"', '""') || '".']) schema,
         concat(schema, name) spelling
    WHERE spelling IN (:'index', lower(:'index'))) found
WHERE found.rank IS NOT NULL
