ALTER TABLE agents ADD handoffs text[] NOT NULL DEFAULT '{}';

-- The agents besides `agent` that recall the conversation.
ALTER TABLE conversations ADD receiving_agents text[] NOT NULL DEFAULT '{}';

-- Derived from the replies, so that a turn, a resume and an imported export all set it.
CREATE FUNCTION add_receiving_agents() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memorist.conversations
    SET receiving_agents = ARRAY(
        SELECT unnest(receiving_agents)
        UNION SELECT jsonb_array_elements_text(NEW.details -> 'handoffs') ORDER BY 1)
    WHERE id = NEW.conversation_id;
    RETURN NULL;
END $$;

CREATE TRIGGER messages_handoffs AFTER INSERT OR UPDATE OF details ON messages
    FOR EACH ROW WHEN (jsonb_typeof(NEW.details -> 'handoffs') = 'array')
    EXECUTE FUNCTION add_receiving_agents();
