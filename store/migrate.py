"""Migrates a database to this release's schema."""

from importlib import resources

import psycopg
from psycopg import AsyncConnection

from memorist.core.errors import StorageError

SCHEMA = "memorist"
MIN_PGVECTOR_VERSION = (0, 7)

_MIGRATION_DIRECTORY = resources.files("memorist.store.migrations")
MIGRATIONS = sorted(
    file.name for file in _MIGRATION_DIRECTORY.iterdir() if file.name.endswith(".sql")
)


async def migrate_schema(conn: AsyncConnection) -> None:
    """Apply the missing migrations in one transaction, one process at a time."""
    if not await _list_pending_migrations(conn):
        return
    async with conn.transaction():
        await conn.execute("SELECT pg_advisory_xact_lock(hashtextextended('memorist schema', 0))")
        await _require_pgvector(conn)
        await conn.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        await set_search_path(conn)
        await apply_migrations(conn, MIGRATIONS)


async def apply_migrations(conn: AsyncConnection, names: list[str]) -> None:
    """Apply the pending migrations that are in `names`."""
    await conn.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for name in await _list_pending_migrations(conn):
        if name in names:
            await conn.execute((_MIGRATION_DIRECTORY / name).read_bytes())
            await conn.execute("INSERT INTO migrations VALUES (%s)", [name])
    if names == MIGRATIONS:
        await disable_text_statistics(conn)


async def disable_text_statistics(conn: AsyncConnection) -> None:
    """Keep users' text out of `pg_stats`. Call it after creating a table or a column."""
    await conn.execute(f"SELECT {SCHEMA}.disable_text_statistics()")


async def set_search_path(conn: AsyncConnection) -> None:
    """Set `search_path` to Memorist's schema and pgvector's, so the database can be shared."""
    await conn.execute(
        """SELECT set_config('search_path', %s || ',' || extnamespace::regnamespace, false)
           FROM pg_extension WHERE extname = 'vector'""",
        [SCHEMA],
    )


async def fetch_versions(conn: AsyncConnection) -> tuple[str, str]:
    """Return the versions of Postgres and pgvector."""
    cursor = await conn.execute(
        """SELECT split_part(current_setting('server_version'), ' ', 1), extversion
           FROM pg_extension WHERE extname = 'vector'"""
    )
    [(postgres, pgvector)] = await cursor.fetchall()
    return postgres, pgvector


async def _list_pending_migrations(conn: AsyncConnection) -> list[str]:
    try:
        cursor = await conn.execute(f"SELECT name FROM {SCHEMA}.migrations")
    except psycopg.errors.UndefinedTable:
        return MIGRATIONS
    applied = {name for (name,) in await cursor.fetchall()}
    if unknown := applied.difference(MIGRATIONS):
        raise StorageError(
            f"This database was written by a newer Memorist (it has migration {max(unknown)}). "
            "Upgrade Memorist to open it."
        )
    return [name for name in MIGRATIONS if name not in applied]


async def _require_pgvector(conn: AsyncConnection) -> None:
    try:
        await conn.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    except psycopg.errors.InsufficientPrivilege:
        raise StorageError(
            "This Postgres role may not enable pgvector. "
            "Have a superuser run `CREATE EXTENSION vector` in this database."
        ) from None
    except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile):
        raise StorageError(
            "This Postgres server has no pgvector extension. Install pgvector on it, "
            "or unset MEMORIST_DATABASE_URL to use the embedded server."
        ) from None
    _, version = await fetch_versions(conn)
    if tuple(map(int, version.split(".")[:2])) < MIN_PGVECTOR_VERSION:
        raise StorageError(
            f"This database has pgvector {version}, and Memorist needs 0.7 or later. "
            "Upgrade it, then run `ALTER EXTENSION vector UPDATE`."
        )
