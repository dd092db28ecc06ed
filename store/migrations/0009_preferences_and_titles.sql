-- A null `timezone` is the server's. A null `weight_unit` shows each weight as it was entered.
-- `removed_at` is the time at which the user's access to the server was last revoked.
ALTER TABLE users ADD timezone text, ADD weight_unit text, ADD removed_at timestamptz;

-- Upkeep writes `title` with the summary, unless the user has set it.
ALTER TABLE conversations
    ADD title text NOT NULL DEFAULT '',
    ADD has_custom_title boolean NOT NULL DEFAULT false;

ALTER TABLE users ALTER timezone SET STATISTICS 0, ALTER weight_unit SET STATISTICS 0;
ALTER TABLE conversations ALTER title SET STATISTICS 0;
