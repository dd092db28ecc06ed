"""Queries that `memorist bench` runs on its temporary server. Never use them on user data."""

from collections.abc import Sequence

from psycopg import AsyncConnection, sql

from memorist.store.database import Connection, fetch_value
from memorist.store.migrate import set_search_path

_COPIED_TABLES = ("conversations", "messages", "origins", "passages")
_MESSAGE_IDS = {"messages": ("id", "parent"), "conversations": ("head",)}
_MIN_USERS_TO_REINDEX = 100


async def create_database(url: str, name: str) -> None:
    async with await _open_connection(url) as conn:
        await conn.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))


async def drop_databases(url: str) -> None:
    """Drop every database whose name starts with `bench_`."""
    async with await _open_connection(url) as conn:
        query = "SELECT datname FROM pg_database WHERE starts_with(datname, 'bench_')"
        for (name,) in await (await conn.execute(query)).fetchall():
            await conn.execute(sql.SQL("DROP DATABASE {} (FORCE)").format(sql.Identifier(name)))


async def vacuum_and_checkpoint(url: str) -> None:
    """Run maintenance now, so that it does not start during a measurement."""
    async with await _open_connection(url) as conn:
        await conn.execute("VACUUM (ANALYZE)")
        await conn.execute("CHECKPOINT")


async def get_storage_bytes(url: str, *, compacted: bool = False) -> int:
    """Return the size of all tables and indexes. `compacted` excludes dead rows."""
    async with await _open_connection(url) as conn:
        tables = "SELECT relid::regclass::text FROM pg_stat_user_tables"
        names = [name for (name,) in await (await conn.execute(tables)).fetchall()]
        if compacted:
            await conn.execute(f"VACUUM (FULL) {', '.join(names)}")
        size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(await fetch_value(conn, size))


async def count_connections(url: str, application: str) -> int:
    async with await _open_connection(url) as conn:
        query = """SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND application_name = %s"""
        return int(await fetch_value(conn, query, [application]))


async def copy_user(url: str, source: str, names: Sequence[str]) -> None:
    """Create the users `names`, each with a copy of `source`'s transcript and search index."""
    async with await _open_connection(url) as conn, conn.transaction():
        await set_search_path(conn)
        # The copies are consistent by construction, so foreign key checks are disabled.
        await conn.execute("SET LOCAL session_replication_role = replica")
        await conn.execute("SET LOCAL maintenance_work_mem = '512MB'")
        id_step = await fetch_value(conn, "SELECT max(id) FROM messages")
        await conn.execute(
            """CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
               SELECT name AS new_user, n * %s AS shift
               FROM unnest(%s::text[]) WITH ORDINALITY AS given (name, n)""",
            [id_step, list(names)],
        )
        await conn.execute("INSERT INTO users (id) SELECT new_user FROM copies")
        indexes = await _drop_indexes(conn) if len(names) >= _MIN_USERS_TO_REINDEX else []
        for table in _COPIED_TABLES:
            await _copy_rows(conn, table, source)
        for definition in indexes:
            await conn.execute(definition)
        await conn.execute("SELECT setval('messages_id_seq', max(id)) FROM messages")


async def _copy_rows(conn: Connection, table: str, source: str) -> None:
    columns: list[str] = await fetch_value(
        conn,
        """SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0
             AND NOT attisdropped AND attgenerated = ''""",
        [table],
    )
    conversation = "id" if table == "conversations" else "conversation_id"
    expressions = {
        "user_id": "new_user",
        conversation: f"md5(new_user || {conversation})::uuid",
        **{name: f"{name} + shift" for name in _MESSAGE_IDS.get(table, ("message_id",))},
    }
    quoted_columns = [f'"{name}"' for name in columns]
    values = [
        expressions.get(name, column) for name, column in zip(columns, quoted_columns, strict=True)
    ]
    await conn.execute(
        f"""WITH own AS MATERIALIZED (
                SELECT * FROM {table}
                WHERE {conversation} IN (SELECT id FROM conversations WHERE user_id = %(source)s))
            INSERT INTO {table} ({", ".join(quoted_columns)})
            SELECT new.* FROM copies, LATERAL (SELECT {", ".join(values)} FROM own OFFSET 0) new""",
        {"source": source},
    )


async def _drop_indexes(conn: Connection) -> list[str]:
    """Drop the non-unique indexes, to speed up a bulk insert, and return their definitions."""
    cursor = await conn.execute(
        """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
           WHERE indrelid = ANY(%s::regclass[]) AND NOT indisunique""",
        [list(_COPIED_TABLES)],
    )
    indexes = dict(await cursor.fetchall())
    await conn.execute(f"DROP INDEX {', '.join(indexes)}")
    return list(indexes.values())


async def _open_connection(url: str) -> Connection:
    return await AsyncConnection.connect(url, autocommit=True)
