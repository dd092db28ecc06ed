-- The users who may use the server. Erasing a user ends their access too.
CREATE TABLE members (
    user_id text PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    admin boolean NOT NULL
);

CREATE TABLE api_keys (
    id uuid PRIMARY KEY,
    user_id text NOT NULL REFERENCES members ON DELETE CASCADE,
    -- A key is 256 random bits, so one round of SHA-256 is as safe as a slow hash.
    digest bytea NOT NULL UNIQUE,
    label text NOT NULL,
    created_at timestamptz NOT NULL
);

CREATE INDEX api_keys_of_user ON api_keys (user_id);
