"""Queries on `model_checks`: whether each model can judge facts."""

from memorist.store.database import Connection, fetch_value


async def fetch_result(conn: Connection, model: str, prompt: str | None = None) -> bool | None:
    """Return whether `model` passed with the prompt hash `prompt`, or None if it is unchecked."""
    query = "SELECT passed FROM model_checks WHERE model = %s AND prompt = coalesce(%s, prompt)"
    passed: bool | None = await fetch_value(conn, query, [model, prompt])
    return passed


async def upsert_result(conn: Connection, model: str, prompt: str, passed: bool) -> None:
    await conn.execute(
        """INSERT INTO model_checks VALUES (%s, %s, %s)
           ON CONFLICT (model) DO UPDATE SET prompt = excluded.prompt, passed = excluded.passed""",
        [model, prompt, passed],
    )
