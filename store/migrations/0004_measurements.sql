CREATE TABLE measurements (
    user_id text NOT NULL REFERENCES users ON DELETE CASCADE,
    tracker text NOT NULL,
    day date NOT NULL,
    -- In the tracker's own unit. NULL marks a day that `turn` deleted, so that a turn which
    -- runs twice does not delete "the last one" twice.
    value double precision,
    -- The unit that the user gave it in.
    unit text,
    -- The chat turn that it came from; forgetting that turn takes the row.
    turn uuid,
    PRIMARY KEY (user_id, tracker, day)
);
