"""Opens untrusted zip archives and enforces their decompression limits."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.text import to_single_line

MAX_ZIP_RATIO = 500
_RATIO_EXEMPT_BYTES = 50 * 10**6
# zipfile enforces a member's declared size during decompression only for these methods.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1


@contextmanager
def open_archive(path: Path, content: IO[bytes] | None = None) -> Iterator[zipfile.ZipFile]:
    """Open the zip at `path`, or in `content`. Corruption in the block raises `InvalidInput`."""
    with content or path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InvalidInput:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            OSError,
            ValueError,
        ) as error:
            raise InvalidInput(
                f"The zip {path.name} is damaged ({to_single_line(str(error), 120)}). "
                "Export or download it again."
            ) from None


def validate_members(
    members: Sequence[zipfile.ZipInfo], compressed_bytes: int, max_bytes: int
) -> None:
    """Raise unless `members` are readable and within `max_bytes` and the compression ratio."""
    for member in members:
        if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in _BOUNDED_METHODS:
            raise InvalidInput(
                f"The zip member {member.filename!r:.80} has a password or an unsupported "
                "compression method. Unzip the archive, and import its contents."
            )
    unpacked_bytes = sum(member.file_size for member in members)
    limit = min(max(compressed_bytes * MAX_ZIP_RATIO, _RATIO_EXEMPT_BYTES), max_bytes)
    if unpacked_bytes > limit:
        reason = "" if limit == max_bytes else f", over {MAX_ZIP_RATIO} times its size"
        raise TooLarge(
            f"The zip unpacks to {unpacked_bytes:,} bytes{reason}; the limit is {limit:,}. "
            "If you trust it, unzip it and import its contents."
        )
