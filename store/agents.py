"""Queries on the `agents` table."""

from dataclasses import asdict

from memorist.core.types import StoredAgent
from memorist.store.database import Connection, fetch_all, fetch_one, fetch_value


async def list_agents(conn: Connection) -> list[StoredAgent]:
    return await fetch_all(conn, StoredAgent, "SELECT * FROM agents ORDER BY name")


async def fetch_agent(conn: Connection, name: str) -> StoredAgent | None:
    return await fetch_one(conn, StoredAgent, "SELECT * FROM agents WHERE name = %s", [name])


async def insert_agent(conn: Connection, agent: StoredAgent) -> bool:
    """Insert `agent`, and return False if its name is taken."""
    cursor = await conn.execute(
        """INSERT INTO agents (name, system_prompt, model, max_context_tokens, tools, handoffs)
           VALUES (%(name)s, %(system_prompt)s, %(model)s, %(max_context_tokens)s, %(tools)s,
                   %(handoffs)s)
           ON CONFLICT DO NOTHING""",
        asdict(agent),
    )
    return cursor.rowcount == 1


async def update_agent(conn: Connection, agent: StoredAgent) -> None:
    await conn.execute(
        """UPDATE agents SET system_prompt = %(system_prompt)s, model = %(model)s,
                             max_context_tokens = %(max_context_tokens)s, tools = %(tools)s,
                             handoffs = %(handoffs)s
           WHERE name = %(name)s""",
        asdict(agent),
    )


async def delete_agent(conn: Connection, name: str) -> None:
    """Delete the agent `name`, and the other agents' hand-offs to it."""
    await conn.execute(
        """WITH deleted AS (DELETE FROM agents WHERE name = %(name)s)
           UPDATE agents SET handoffs = array_remove(handoffs, %(name)s)
           WHERE %(name)s = ANY(handoffs) AND name <> %(name)s""",
        {"name": name},
    )


async def count_conversations(conn: Connection, name: str) -> int:
    """Count the non-empty conversations of the agent `name`, across all users."""
    count: int = await fetch_value(
        conn, "SELECT count(*) FROM conversations WHERE agent = %s AND length > 0", [name]
    )
    return count
