"""The per-user context of memory operations: settings, database, embedder and clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from memorist.core.limits import validate_name
from memorist.core.settings import Settings
from memorist.store.database import Database, open_database
from memorist.store.preferences import Preferences, fetch_preferences

if TYPE_CHECKING:
    from memorist.models.embeddings import Embedder

Clock = Callable[[], datetime]


def get_system_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, slots=True)
class Account:
    """The first argument of everything that reads or writes a user's memory."""

    user_id: str
    settings: Settings
    db: Database
    clock: Clock = get_system_time
    preferences: Preferences = field(default_factory=Preferences, kw_only=True)

    @property
    def embedder(self) -> "Embedder":
        # Imported lazily: numpy and httpx would double the start-up time of other commands.
        from memorist.models.embeddings import Embedder

        return Embedder(self.settings)

    @property
    def zone(self) -> ZoneInfo:
        """The user's time zone, or else the server's."""
        name = self.preferences.timezone
        return ZoneInfo(name) if name else self.settings.zone

    def now(self) -> datetime:
        """Return the time of `clock` in the user's time zone."""
        return self.clock().astimezone(self.zone)


async def open_account(user_id: str, settings: Settings, clock: Clock = get_system_time) -> Account:
    """Return the account of `user_id`, with the preferences that are stored now."""
    user_id, db = validate_name(user_id, "user id"), await open_database(settings)
    async with db.connection() as conn:
        preferences = await fetch_preferences(conn, user_id)
    return Account(user_id, settings, db, clock, preferences=preferences)
