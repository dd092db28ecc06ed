"""A temporary database per eval, which keeps eval data out of the user's own database."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from memorist.core.errors import InvalidInput, ModelError
from memorist.core.loops import run_shielded
from memorist.core.settings import Settings
from memorist.memory.account import Account
from memorist.memory.importers import ImportReport, import_messages
from memorist.store.postgres import embedded


@asynccontextmanager
async def open_scratch_database(settings: Settings) -> AsyncIterator[Settings]:
    """Yield a copy of `settings` whose embedded Postgres is deleted on exit."""
    directory = Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="memorist-eval-"))
    scratch = settings.model_copy(update={"database_url": None, "database_folder": directory})
    try:
        # Postgres may run as another user, who needs search permission on the directory.
        await asyncio.to_thread(directory.chmod, 0o711)
        yield scratch
    finally:
        await run_shielded(asyncio.to_thread(_delete_database, scratch, directory))


async def import_history(account: Account, name: str, records: Iterable[dict[str, Any]]) -> int:
    """Import and embed the message `records` of the history `name`, and return their count."""
    try:
        report = await import_messages(account, records)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    return require_embeddings(report).messages


def require_embeddings(report: ImportReport) -> ImportReport:
    """Return `report`, or raise `ModelError` if embedding failed, which would distort scores."""
    if report.embed_error:
        raise ModelError(report.embed_error)
    return report


def _delete_database(settings: Settings, directory: Path) -> None:
    embedded.stop_postgres(settings)
    shutil.rmtree(directory)
