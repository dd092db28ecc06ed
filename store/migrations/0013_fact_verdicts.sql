-- A statement stores the verdicts on it, so that no read or write replays the user's history.
ALTER TABLE statements
    ADD expires date,
    ADD ended_by bigint REFERENCES statements ON DELETE SET NULL,
    ADD review text NOT NULL DEFAULT 'legacy'
        CHECK (review IN ('verified', 'pending', 'unverified', 'rejected', 'legacy')),
    ADD is_compared boolean NOT NULL DEFAULT true;

CREATE INDEX statements_ended_by ON statements (ended_by) WHERE ended_by IS NOT NULL;
CREATE INDEX statements_uncompared ON statements (user_id, id) WHERE NOT is_compared;

-- Release 0.1.0 stored when a fact ended, but not which statement ended it. This infers it for
-- the statements `ids`, here and on the import of an export in format 1.
CREATE FUNCTION link_ended_statements(ids bigint[]) RETURNS void LANGUAGE sql
SET search_path FROM CURRENT AS $$
    UPDATE statements ended SET ended_by = (
        SELECT later.id
        FROM statements later
        LEFT JOIN statements replaced ON replaced.id = later.replaces
        WHERE later.user_id = ended.user_id AND later.fact_id <> ended.fact_id
          AND (later.said_at, later.id) > (ended.said_at, ended.id) AND later.since <= ended.until
          AND (replaced.fact_id = ended.fact_id OR later.topic = ended.topic OR later.denied
               OR later.topic IN ('likes', 'dislikes') AND ended.topic IN ('likes', 'dislikes'))
        ORDER BY (replaced.fact_id = ended.fact_id) IS TRUE DESC, later.since = ended.until DESC,
                 later.topic = ended.topic DESC, later.said_at, later.id
        LIMIT 1)
    WHERE id = ANY(ids) AND review = 'legacy' AND until IS NOT NULL AND ended_by IS NULL
$$;

SELECT link_ended_statements(ARRAY(SELECT id FROM statements WHERE until IS NOT NULL));

-- Whether a model answered the built-in examples correctly. `prompt` is a hash of the prefix.
CREATE TABLE model_checks (
    model text PRIMARY KEY,
    prompt text NOT NULL,
    passed boolean NOT NULL
);
