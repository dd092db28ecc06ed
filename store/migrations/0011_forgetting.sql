-- A tombstone's keyed fingerprint. The key is a setting, and is never stored here.
ALTER TABLE messages ADD fingerprint text;
CREATE INDEX messages_by_fingerprint ON messages (user_id, fingerprint)
WHERE fingerprint IS NOT NULL;

-- Differs after an erase, so that a running import can't recreate the user.
ALTER TABLE users ADD generation uuid NOT NULL DEFAULT gen_random_uuid();

-- The planner's statistics hold samples of a column's values, which no DELETE reaches. This turns
-- them off for every column that can hold a user's data, and drops those already collected.
CREATE FUNCTION disable_text_statistics() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    col record;
BEGIN
    FOR col IN
        WITH analyzed AS MATERIALIZED (
            SELECT schemaname AS nspname, tablename AS relname, attname, true AS has_statistics
            FROM pg_stats WHERE schemaname IN ('memorist', 'memorist_server'))
        SELECT attrelid::regclass AS relation, attname, format_type(atttypid, atttypmod) AS type,
               attcollation, has_statistics
        FROM pg_namespace n JOIN pg_class c ON relnamespace = n.oid
        JOIN pg_attribute ON attrelid = c.oid LEFT JOIN analyzed USING (nspname, relname, attname)
        WHERE nspname IN ('memorist', 'memorist_server') AND relkind = 'r'
          AND pg_has_role(relowner, 'USAGE') AND attnum > 0 AND NOT attisdropped
          AND (attstattarget IS DISTINCT FROM 0 OR has_statistics) AND relname <> 'migrations'
          AND atttypid <> ALL ('{bool,int2,int4,int8,uuid,date,timestamptz}'::regtype[])
          AND attname NOT IN ('id', 'user_id', 'thread_id', 'run_id', 'assistant_id', 'checkpoint_id',
                              'checkpoint_ns', 'agent', 'role', 'status', 'embedder', 'tracker')
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', col.relation, col.attname);
        IF col.has_statistics THEN
            -- Setting the same type rewrites no rows, and needs no superuser.
            EXECUTE format('ALTER TABLE %s ALTER %I TYPE %s %s', col.relation, col.attname, col.type,
                           'COLLATE ' || nullif(col.attcollation, 0)::regcollation);
        END IF;
    END LOOP;
END $$;

SELECT disable_text_statistics();
