"""Backup and restore. A backup is a zip file: a manifest, and each table in binary COPY format.

The schema comes from the migrations, not from the file. So, unlike pg_dump's output, a backup
contains no SQL to execute, and restores into an older Postgres or one with pgvector in any schema.
"""

import zipfile
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Literal

import psycopg
from psycopg.sql import SQL, Composed, Identifier
from pydantic import BaseModel

from memorist.core.config import save_settings
from memorist.core.errors import Conflict, InvalidInput, StorageError
from memorist.core.files import write_atomically
from memorist.core.progress import print_notice
from memorist.core.settings import Settings, get_fingerprint_keys, read_config
from memorist.store import server_runs
from memorist.store.database import Connection, fetch_value, open_database
from memorist.store.exports import begin_snapshot
from memorist.store.migrate import MIGRATIONS, SCHEMA, apply_migrations, migrate_schema

_MANIFEST = "memorist.json"
_CHUNK_BYTES = 2**20
# These are specific to one machine, and `database_url` may contain a password.
_LOCAL_SETTINGS = {"home", "cache", "database_url", "database_folder", "ollama_host"}


class _Manifest(BaseModel):
    format: Literal[1]
    migrations: list[str]
    tables: dict[str, list[str]]
    sequences: dict[str, int]
    settings: dict[str, Any]


async def create_backup(settings: Settings, path: Path) -> None:
    """Write a consistent snapshot to `path` without blocking other processes."""
    with (
        write_atomically(path) as temporary_file,
        zipfile.ZipFile(temporary_file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        async with _open_transaction(settings) as conn:
            await begin_snapshot(conn)
            tables = await _fetch_table_columns(conn)
            for table, columns in tables.items():
                with archive.open(table, "w", force_zip64=True) as member:
                    async with conn.cursor().copy(
                        _build_copy_statement(table, columns, "TO STDOUT")
                    ) as rows:
                        async for row in rows:
                            member.write(row)
            manifest = _Manifest(
                format=1,
                migrations=MIGRATIONS,
                tables=tables,
                sequences=await _fetch_sequences(conn),
                settings=_filter_portable_settings(read_config(settings.config_file))
                | _merge_fingerprint_keys(settings),
            )
        archive.writestr(_MANIFEST, manifest.model_dump_json())


async def restore_backup(settings: Settings, path: Path, *, replace: bool = False) -> None:
    """Load the backup at `path` in one transaction. Existing data needs `replace`, or Conflict."""
    with _translate_read_errors(path):
        archive = zipfile.ZipFile(path)
    with archive:
        manifest = _read_manifest(archive, path)
        async with _open_transaction(settings) as conn:
            await conn.execute(
                SQL("LOCK {}").format(_join_identifiers(await _fetch_table_columns(conn)))
            )
            # A graph server's runs quote the memory that is being replaced.
            await server_runs.delete_all_user_data(conn)
            if not replace and await _has_data(conn):
                raise Conflict("This install already holds data.")
            await _recreate_schema(conn, manifest.migrations)
            with _translate_read_errors(path):
                await _load_tables(conn, archive, manifest)
            await migrate_schema(conn)
            await conn.execute(
                SQL("ANALYZE {}").format(_join_identifiers(await _fetch_table_columns(conn)))
            )
    if (
        added_names := _filter_portable_settings(manifest.settings).keys()
        - read_config(settings.config_file).keys()
    ):
        save_settings(settings, {name: manifest.settings[name] for name in sorted(added_names)})
    if backup_keys := manifest.settings.get("fingerprint_key"):
        save_settings(settings, _merge_fingerprint_keys(settings, *backup_keys.split(",")))

    from memorist.store.checkpoints import open_checkpointer

    # Recreate the checkpoint tables, which were dropped with the schema: another process may be
    # using them.
    await open_checkpointer(await open_database(settings))


@asynccontextmanager
async def _open_transaction(settings: Settings) -> AsyncIterator[Connection]:
    try:
        async with (await open_database(settings)).transaction() as conn:
            yield conn
    except psycopg.errors.InsufficientPrivilege as error:
        raise StorageError(
            f"Postgres refused: {error.diag.message_primary}. "
            f"Connect as the role that owns the schema {SCHEMA}."
        ) from error


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> _Manifest:
    with _translate_read_errors(path), archive.open(_MANIFEST) as member:
        manifest = _Manifest.model_validate_json(member.read(_CHUNK_BYTES))
        Settings(**_filter_portable_settings(manifest.settings))
    if manifest.migrations != MIGRATIONS[: len(manifest.migrations)]:
        raise StorageError(f"{path} comes from a newer Memorist. Upgrade Memorist to restore it.")
    return manifest


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path} can't be read: {error.strerror}. Check the file.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,  # zipfile's, for a member that claims to be encrypted
        psycopg.DataError,
        psycopg.IntegrityError,
        psycopg.ProgrammingError,
    ) as error:
        raise InvalidInput(
            f"{path} is damaged, or is not from `memorist backup` ({type(error).__name__}). "
            "Nothing was changed. Try another copy."
        ) from error


async def _has_data(conn: Connection) -> bool:
    """Return whether any table differs from a new database's. This recreates the schema."""

    async def sample_tables() -> list[list[tuple[str]]]:
        query = SQL("SELECT t::text FROM {} t LIMIT 100")
        return [
            sorted(await (await conn.execute(query.format(Identifier(table)))).fetchall())
            for table in await _fetch_table_columns(conn)
        ]

    existing_rows = await sample_tables()
    await _recreate_schema(conn, MIGRATIONS)
    return existing_rows != await sample_tables()


async def _recreate_schema(conn: Connection, migrations: list[str]) -> None:
    """Replace the schema with an empty one that has only `migrations` applied."""
    await conn.execute(f"DROP SCHEMA {SCHEMA} CASCADE; CREATE SCHEMA {SCHEMA}")
    await apply_migrations(conn, migrations)


async def _load_tables(conn: Connection, archive: zipfile.ZipFile, manifest: _Manifest) -> None:
    tables = await _fetch_table_columns(conn)
    if not tables or any(manifest.tables[table] != tables[table] for table in tables):
        raise ValueError("the tables do not match the migrations")
    for table in sorted(manifest.tables.keys() - tables.keys()):
        print_notice(f"Skipping the table {table}, which is not Memorist's.")
    # Foreign keys are checked once, at the end, and triggers must not act on rows a second time.
    cursor = await conn.execute(
        """SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname),
                  format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s',
                         conrelid::regclass, conname, pg_get_constraintdef(oid))
           FROM pg_constraint WHERE contype = 'f' AND connamespace = %s::regnamespace""",
        [SCHEMA],
    )
    foreign_keys = await cursor.fetchall()
    for drop_statement, _ in foreign_keys:
        await conn.execute(drop_statement)
    for table, columns in tables.items():
        name = Identifier(table)
        await conn.execute(SQL("TRUNCATE {0}; ALTER TABLE {0} DISABLE TRIGGER USER").format(name))
        with archive.open(table) as member:
            async with conn.cursor().copy(
                _build_copy_statement(table, columns, "FROM STDIN")
            ) as rows:
                while chunk := member.read(_CHUNK_BYTES):
                    await rows.write(chunk)
        await conn.execute(SQL("ALTER TABLE {} ENABLE TRIGGER USER").format(name))
    for _, add_statement in foreign_keys:
        await conn.execute(add_statement)
    for sequence, value in manifest.sequences.items():
        await conn.execute(
            "SELECT setval(%s, %s)", [Identifier(SCHEMA, sequence).as_string(), value]
        )


async def _fetch_table_columns(conn: Connection) -> dict[str, list[str]]:
    """Return each table's columns. Checkpoints are excluded: they are rebuilt from messages."""
    cursor = await conn.execute(
        """SELECT relname::text, array_agg(attname::text ORDER BY attnum)
           FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
           WHERE relnamespace = %s::regnamespace AND relkind = 'r'
             AND relname !~ '^(checkpoint|migrations$)'
             AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
           GROUP BY relname ORDER BY relname""",
        [SCHEMA],
    )
    return dict(await cursor.fetchall())


async def _fetch_sequences(conn: Connection) -> dict[str, int]:
    query = """SELECT json_object_agg(sequencename, last_value) FROM pg_sequences
               WHERE schemaname = %s AND last_value IS NOT NULL"""
    return await fetch_value(conn, query, [SCHEMA]) or {}


def _build_copy_statement(
    table: str, columns: list[str], direction: Literal["TO STDOUT", "FROM STDIN"]
) -> Composed:
    statement = SQL("COPY {} ({}) {} (FORMAT binary)")
    return statement.format(Identifier(table), _join_identifiers(columns), SQL(direction))


def _join_identifiers(names: Iterable[str]) -> Composed:
    return SQL(", ").join(map(Identifier, names))


def _merge_fingerprint_keys(settings: Settings, *other_keys: str) -> dict[str, str]:
    """Return the setting with the current keys and `other_keys`, or nothing without a key."""
    keys = dict.fromkeys([*get_fingerprint_keys(settings), *other_keys])
    return {"fingerprint_key": ",".join(keys)} if keys else {}


def _filter_portable_settings(config: dict[str, Any]) -> dict[str, Any]:
    portable = Settings.model_fields.keys() - _LOCAL_SETTINGS
    return {name: value for name, value in config.items() if name in portable}
