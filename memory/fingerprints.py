"""Keyed fingerprints, by which a forgotten message or conversation name is recognized again.

A fingerprint is `KEY_ID.DIGEST`, with `.local` appended if it applies only in its own conversation.
The first key signs, and every key verifies.
"""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Collection, Iterable, Sequence
from uuid import uuid4

from filelock import FileLock

from memorist.core.config import save_settings
from memorist.core.settings import Settings, get_fingerprint_keys
from memorist.memory.account import Account
from memorist.store import forgetting
from memorist.store.database import Connection

FORGOTTEN_PREFIX = "forgotten-"
"""The `session_id` prefix of a conversation whose name was forgotten."""
DELETED_PREFIX = "deleted-"
"""The prefix of a conversation that was forgotten whole. Its name is free to be used again."""

_LOCAL_SUFFIX = ".local"


class Fingerprinter:
    """One user's fingerprints; falsy without a key. Two users' fingerprints are unrelated."""

    def __init__(self, keys: Sequence[str], user_id: str) -> None:
        user_keys = [hmac.digest(key.encode(), user_id.encode(), "sha256") for key in keys]
        self._keys = {_compute_digest(key, "key")[:8]: key for key in user_keys}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def sign_text(self, text: str, *, is_global: bool) -> str | None:
        suffix = "" if is_global else _LOCAL_SUFFIX
        return next((each + suffix for each in self.list_global_fingerprints(text)), None)

    def list_global_fingerprints(self, text: str) -> list[str]:
        """Return one for each key. White space and case do not count, as clients change them."""
        message = "message " + "".join(text.split()).casefold()
        return [f"{key_id}.{_compute_digest(key, message)}" for key_id, key in self._keys.items()]

    def list_fingerprints(self, text: str) -> list[str]:
        """Return every fingerprint that a tombstone of `text` can have."""
        fingerprints = self.list_global_fingerprints(text)
        return fingerprints + [fingerprint + _LOCAL_SUFFIX for fingerprint in fingerprints]

    def can_verify(self, fingerprint: str | None) -> bool:
        """Return False for a tombstone without a fingerprint, or with one from an unknown key."""
        return (fingerprint or "").partition(".")[0] in self._keys

    def create_alias(self, session_id: str, *, is_reusable: bool) -> str:
        """Return the name that replaces `session_id`. A forgotten one is random without a key."""
        if is_reusable:
            return _compute_deleted_alias(session_id)
        return next(iter(self.list_aliases(session_id)), f"{FORGOTTEN_PREFIX}{uuid4()}")

    def list_aliases(self, session_id: str) -> list[str]:
        message = f"name {session_id}"
        return [FORGOTTEN_PREFIX + _compute_digest(key, message) for key in self._keys.values()]


def is_global(fingerprint: str) -> bool:
    return not fingerprint.endswith(_LOCAL_SUFFIX)


def create_fingerprinter(settings: Settings, user_id: str) -> Fingerprinter:
    """Return the user's fingerprinter, after saving a new key if there is none. It blocks."""
    if not get_fingerprint_keys(settings):
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(settings.home / "fingerprint-key.lock"):
                if not get_fingerprint_keys(settings):
                    save_settings(settings, {"fingerprint_key": secrets.token_hex(32)})
        except OSError:  # A read-only home must not prevent a forget.
            return Fingerprinter([], user_id)
    return Fingerprinter(get_fingerprint_keys(settings), user_id)


async def load_fingerprinter(account: Account) -> Fingerprinter:
    """Return the fingerprinter for verifying. It creates no key."""
    keys = await asyncio.to_thread(get_fingerprint_keys, account.settings)
    return Fingerprinter(keys, account.user_id)


async def find_forgotten_texts(
    conn: Connection, user_id: str, fingerprinter: Fingerprinter, texts: Iterable[str]
) -> set[str]:
    """Return the `texts` that the user has forgotten, in any conversation."""
    if not (fingerprinter and await forgetting.has_fingerprints(conn, user_id)):
        return set()
    candidates = await asyncio.to_thread(
        lambda: {text: fingerprinter.list_global_fingerprints(text) for text in set(texts)}
    )
    stored = await forgetting.filter_stored_fingerprints(
        conn, user_id, [fingerprint for group in candidates.values() for fingerprint in group]
    )
    return {text for text, group in candidates.items() if not stored.isdisjoint(group)}


async def resolve_aliases(
    conn: Connection, user_id: str, fingerprinter: Fingerprinter, session_ids: Collection[str]
) -> dict[str, str]:
    """Return the stored name for each of `session_ids`, which a forget may have replaced."""
    candidates = {
        name: [*fingerprinter.list_aliases(name), name, _compute_deleted_alias(name)]
        for name in session_ids
    }
    stored = await forgetting.filter_stored_session_ids(
        conn, user_id, [alias for group in candidates.values() for alias in group]
    )
    return {name: next(filter(stored.__contains__, candidates[name]), name) for name in candidates}


def _compute_deleted_alias(session_id: str) -> str:
    """It has no key, so that the tombstones are found after an export to another installation."""
    return DELETED_PREFIX + hashlib.sha256(session_id.encode()).hexdigest()[:32]


def _compute_digest(key: bytes, message: str) -> str:
    return hmac.digest(key, message.encode(errors="replace"), "sha256")[:16].hex()
