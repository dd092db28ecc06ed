-- A chat client resends its history, with white space changed at will. This finds where it is.
CREATE FUNCTION text_key(text) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN md5(replace(replace(replace(replace($1, ' ', ''), E'\n', ''), E'\r', ''), E'\t', ''))::uuid;

-- The key is in no column, so it goes when the text does. Statistics would keep samples of it.
CREATE INDEX messages_by_text ON messages (user_id, text_key(content), id) WHERE NOT forgotten;
ALTER INDEX messages_by_text ALTER COLUMN 2 SET STATISTICS 0;

CREATE INDEX messages_forgotten ON messages (conversation_id) WHERE forgotten;
