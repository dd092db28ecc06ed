"""The key that identifies a vector's embedder, and each embedder's classifier probes."""

import zlib
from dataclasses import dataclass

from memorist.store.database import Connection, fetch_one


@dataclass(frozen=True, slots=True)
class StoredProbes:
    """An embedder's typical cosines for unrelated texts and for an answer, and float32 probes."""

    unrelated: float
    related: float
    probes: bytes


def get_embedder_key(identity: str) -> int:
    """Return a non-zero 31-bit hash of `identity`."""
    return (zlib.crc32(identity.encode()) >> 1) or 1


async def fetch_probes(conn: Connection, identity: str, checksum: int) -> StoredProbes | None:
    """Return the probes of the embedder `identity` if their examples' checksum is `checksum`."""
    return await fetch_one(
        conn,
        StoredProbes,
        """SELECT unrelated, related, probes FROM embedder_scales
           WHERE embedder = %s AND examples_checksum = %s""",
        [identity, checksum],
    )


async def upsert_probes(conn: Connection, identity: str, checksum: int, row: StoredProbes) -> None:
    await conn.execute(
        """INSERT INTO embedder_scales VALUES (%s, %s, %s, %s, %s) ON CONFLICT (embedder)
           DO UPDATE SET (unrelated, related, examples_checksum, probes) = (excluded.unrelated,
               excluded.related, excluded.examples_checksum, excluded.probes)""",
        [identity, row.unrelated, row.related, checksum, row.probes],
    )
