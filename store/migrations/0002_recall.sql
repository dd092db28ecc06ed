-- A message is cut into passages. Each has a row in `passages` and one in `keywords`, so that
-- writing a vector leaves the keyword index alone, and reading keywords skips the vectors.
-- Both repeat what a search filters on, which spares it a join for every row that it scans.

CREATE TABLE passages (
    message_id bigint NOT NULL REFERENCES messages ON DELETE CASCADE,
    at timestamptz NOT NULL,
    conversation_id uuid NOT NULL,
    position integer NOT NULL,
    part smallint NOT NULL,
    traits smallint NOT NULL,
    size smallint NOT NULL,
    start integer NOT NULL,
    stop integer NOT NULL,
    -- A checksum of the embedder's identity, or 0 until there is a vector.
    embedder integer NOT NULL DEFAULT 0,
    user_id text NOT NULL,
    speaker text NOT NULL,
    -- One bit for each dimension of the vector.
    signs bit varying,
    vector halfvec,
    PRIMARY KEY (message_id, part)
) WITH (
    -- Keeps a wide vector in its row, where it is four times quicker to read.
    toast_tuple_target = 8160,
    -- Only vacuumed pages can be skipped by a scan of the index below.
    autovacuum_vacuum_scale_factor = 0.02
);

-- A search scans all of a user's signs here, and reads only the nearest vectors. Unlike an HNSW
-- index, this is quick to write, and serves a small user as well as a large one.
CREATE INDEX passages_signs ON passages (user_id, embedder, message_id)
INCLUDE (at, conversation_id, position, part, traits, speaker, signs);

CREATE TABLE keywords (
    message_id bigint NOT NULL REFERENCES messages ON DELETE CASCADE,
    at timestamptz NOT NULL,
    conversation_id uuid NOT NULL,
    position integer NOT NULL,
    part smallint NOT NULL,
    traits smallint NOT NULL,
    size smallint NOT NULL,
    user_id text NOT NULL,
    speaker text NOT NULL,
    terms tsvector NOT NULL,
    PRIMARY KEY (message_id, part)
);

-- Every search reads the whole pending list, so it is kept short.
CREATE INDEX keywords_terms ON keywords USING gin (terms) WITH (gin_pending_list_limit = 64);

CREATE INDEX messages_speakers ON messages (user_id, name) WHERE name IS NOT NULL;

CREATE TABLE summary_vectors (
    conversation_id uuid PRIMARY KEY REFERENCES conversations ON DELETE CASCADE,
    embedder integer NOT NULL,
    vector halfvec NOT NULL
) WITH (toast_tuple_target = 8160);

CREATE FUNCTION drop_summary_vector() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM summary_vectors WHERE conversation_id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER summary_changed AFTER UPDATE OF summary ON conversations
FOR EACH ROW WHEN (OLD.summary <> NEW.summary) EXECUTE FUNCTION drop_summary_vector();

-- The cosines that each embedder gives to built-in sentences, unrelated and related.
CREATE TABLE embedder_scales (
    embedder text PRIMARY KEY,
    unrelated real NOT NULL,
    related real NOT NULL
);
