ALTER TABLE api_keys
    ADD kind text NOT NULL DEFAULT 'ordinary' CHECK (kind IN ('ordinary', 'one_person', 'gateway')),
    -- The first end user that a client named with an ordinary key. Only equality is needed.
    ADD end_user_digest bytea,
    ALTER end_user_digest SET STATISTICS 0;

-- The accounts that gateway keys created. `user_id` is random, so no client can choose one.
CREATE TABLE end_users (
    user_id text PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    -- Null once that user is erased, so that a later user with the name reaches none of these.
    gateway text REFERENCES users ON DELETE SET NULL ON UPDATE CASCADE,
    name text NOT NULL,
    created_at timestamptz NOT NULL,
    UNIQUE (gateway, name)
);

ALTER TABLE end_users ALTER name SET STATISTICS 0;
