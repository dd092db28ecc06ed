-- Each process searches its own copy of a user's passages, so Postgres indexes neither their terms
-- nor their signs. It only has to tell what changed since a copy was read.

DROP INDEX passages_signs;
ALTER TABLE passages
    DROP signs,
    -- Separated by spaces. A term that occurs twice ends in ":2", and a more frequent one in ":3".
    ADD terms text NOT NULL DEFAULT '',
    ALTER terms SET STATISTICS 0,
    -- The transaction that inserted the row or set its vector.
    ADD written_by xid8 NOT NULL DEFAULT '0';

UPDATE passages p
SET terms = replace(replace(regexp_replace(k.terms::text, $$'...([^']*)'$$, '\1', 'g'),
                            ':1C', ':2'), ':1B', ':3')
FROM keywords k WHERE (k.message_id, k.part) = (p.message_id, p.part);
DROP TABLE keywords;
DROP INDEX messages_speakers;

ALTER TABLE passages ALTER written_by SET DEFAULT pg_current_xact_id();
CREATE INDEX passages_by_embedder ON passages (user_id, embedder, message_id);
CREATE INDEX passages_by_transaction ON passages (user_id, written_by);

-- Not a column of `users`, whose row every writer holds a shared lock on.
CREATE TABLE passage_deletions (
    user_id text PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    statement_count bigint NOT NULL DEFAULT 1
);

CREATE FUNCTION count_passage_deletions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO memorist.passage_deletions AS counted (user_id)
    SELECT id FROM memorist.users WHERE id IN (SELECT user_id FROM deleted)
    ON CONFLICT (user_id) DO UPDATE SET statement_count = counted.statement_count + 1;
    RETURN NULL;
END $$;

CREATE TRIGGER passages_deleted AFTER DELETE ON passages REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION count_passage_deletions();
