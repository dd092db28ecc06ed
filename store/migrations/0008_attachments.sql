-- An attachment is a row beside the chain: its parent is the user's message, whose position and
-- turn it shares. The existing rows satisfy the wider constraint, so they are not scanned.
ALTER TABLE messages
    DROP CONSTRAINT messages_role_check,
    ADD CONSTRAINT messages_role_check CHECK (role IN ('user', 'assistant', 'attachment')) NOT VALID,
    ALTER name SET STATISTICS 0;
