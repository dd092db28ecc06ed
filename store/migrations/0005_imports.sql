-- How an imported message is known when its file comes again. It holds nothing that derives from
-- the text, and it outlives forgetting, which is what keeps a forgotten message away.
CREATE TABLE origins (
    message_id bigint NOT NULL REFERENCES messages ON DELETE CASCADE,
    conversation_id uuid NOT NULL,
    -- When the import began. Messages that share this came from one file.
    imported_at timestamptz NOT NULL,
    -- The message's id, else its time, else its place in the file's conversation.
    key text COLLATE "C" NOT NULL,
    -- Its time as the file gave it, which a change of the user's zone leaves alone.
    stamp text,
    -- A message has several origins if edits of its file have moved it.
    PRIMARY KEY (message_id, imported_at, key)
);

CREATE INDEX origins_by_key ON origins (conversation_id, key);

-- Statements and measurements get a random mark that travels with an export. The marks of deleted
-- ones are kept, so that restoring an older export does not bring them back.
ALTER TABLE statements ADD mark uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE measurements ADD mark uuid NOT NULL DEFAULT gen_random_uuid();

CREATE TABLE deleted_marks (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    mark uuid NOT NULL,
    PRIMARY KEY (user_id, mark)
);

CREATE FUNCTION keep_mark() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    -- A user who is being erased has no row by now, and keeps nothing.
    INSERT INTO deleted_marks SELECT id, OLD.mark FROM users WHERE id = OLD.user_id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER deleted AFTER DELETE ON statements FOR EACH ROW EXECUTE FUNCTION keep_mark();
CREATE TRIGGER deleted AFTER DELETE ON measurements FOR EACH ROW EXECUTE FUNCTION keep_mark();
