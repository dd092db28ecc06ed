import asyncio

import psycopg
import pytest

from memorist.core.errors import StorageError
from memorist.core.settings import load_settings
from memorist.store.database import fetch_value, open_database
from memorist.store.migrate import MIGRATIONS, migrate_schema
from memorist.store.postgres import embedded


async def count_migrations(db):
    async with db.connection() as conn:
        return await fetch_value(conn, "SELECT count(*) FROM migrations")


async def test_concurrent_first_opens_apply_each_migration_once(postgres):
    url = postgres.create()

    async def migrate_database():
        async with await psycopg.AsyncConnection.connect(url, autocommit=True) as conn:
            await migrate_schema(conn)

    await asyncio.gather(*(migrate_database() for _ in range(6)))
    assert await count_migrations(await open_database(load_settings(url))) == len(MIGRATIONS)


async def test_a_database_from_a_newer_release_is_refused(database, sql):
    sql("INSERT INTO migrations VALUES ('9999_future.sql')")
    with pytest.raises(StorageError, match=r"newer Memorist.*Upgrade"):
        await open_database(load_settings())


async def test_a_server_without_pgvector_gets_the_remedy(postgres, tmp_path):
    url = postgres.create()
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as conn:
        await conn.execute(
            "SELECT set_config('extension_control_path', %s, false)", [str(tmp_path)]
        )
        with pytest.raises(StorageError, match=r"no pgvector.*Install pgvector"):
            await migrate_schema(conn)
        assert await fetch_value(conn, "SELECT to_regnamespace('memorist')") is None


async def test_a_role_that_may_not_enable_pgvector_gets_the_remedy(postgres):
    url = postgres.create()
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as conn:
        await conn.execute("CREATE ROLE no_extensions; SET ROLE no_extensions")
        with pytest.raises(StorageError, match="CREATE EXTENSION vector"):
            await migrate_schema(conn)


async def test_the_pool_reconnects_and_restarts_a_stopped_server():
    settings = load_settings()
    try:
        db = await open_database(settings)
        await asyncio.gather(*(count_migrations(db) for _ in range(5)))
        embedded.stop_postgres(settings)
        embedded.start_postgres(settings)
        assert await count_migrations(db) == len(MIGRATIONS)
        embedded.stop_postgres(settings)
        assert await count_migrations(db) == len(MIGRATIONS)
    finally:
        embedded.stop_postgres(settings)
