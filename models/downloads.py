"""Resumable downloads from Hugging Face. `hf_hub_download` discards a partial file on exit."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from memorist.core.types import ProgressCallback

_READ_TIMEOUT_SECONDS = 300


@dataclass(frozen=True, slots=True)
class RemoteFile:
    name: str
    url: str
    byte_count: int
    etag: str
    """The SHA-256 of a weights file, or the Git object id of a small file."""


def list_remote_files(repository: str, names: Sequence[str]) -> list[RemoteFile]:
    """Read the metadata of the files `names`, sending no token and no telemetry."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    files = []
    for name in names:
        url = hf_hub_url(repository, name)
        try:
            metadata = get_hf_file_metadata(url, token=False)
        except Exception as error:  # The hub's transport errors have no common base class.
            raise OSError(str(error)) from error
        if not metadata.size or not metadata.etag:
            raise OSError(f"{url} has no size or no ETag")
        files.append(RemoteFile(name, url, metadata.size, metadata.etag))
    return files


def get_version(files: Sequence[RemoteFile]) -> str:
    """An identifier that changes when any of `files` does."""
    return hashlib.sha256(" ".join(file.etag for file in files).encode()).hexdigest()[:16]


def download_files(
    files: Sequence[RemoteFile], output_directory: Path, report: ProgressCallback
) -> None:
    """Skip complete files and resume partial ones, which must be of the same `get_version`."""
    completed_bytes, total_bytes = 0, sum(file.byte_count for file in files)
    for file in files:
        output_file = output_directory / file.name
        if not output_file.exists():
            output_file.parent.mkdir(parents=True, exist_ok=True)
            partial_file = output_file.with_name(f"{output_file.name}.partial")
            for offset in _append_missing_bytes(file, partial_file):
                report(completed_bytes + offset, total_bytes)
            _verify_download(file, partial_file)
            partial_file.replace(output_file)
        completed_bytes += file.byte_count


def _append_missing_bytes(file: RemoteFile, partial_file: Path) -> Iterator[int]:
    """Yield the size of `partial_file` after each chunk."""
    with partial_file.open("ab") as output:
        if output.tell() >= file.byte_count:
            return
        headers = {"Accept-Encoding": "identity"}
        if output.tell():
            headers["Range"] = f"bytes={output.tell()}-"
        with httpx.stream(
            "GET", file.url, headers=headers, follow_redirects=True, timeout=_READ_TIMEOUT_SECONDS
        ) as response:
            response.raise_for_status()
            if response.status_code != httpx.codes.PARTIAL_CONTENT:  # Range was ignored.
                output.seek(0)
                output.truncate()
            for chunk in response.iter_bytes():
                output.write(chunk)
                yield output.tell()


def _verify_download(file: RemoteFile, partial_file: Path) -> None:
    is_valid = partial_file.stat().st_size == file.byte_count
    if is_valid and re.fullmatch(r"[0-9a-f]{64}", file.etag):
        with partial_file.open("rb") as content:
            is_valid = hashlib.file_digest(content, "sha256").hexdigest() == file.etag
    if not is_valid:
        partial_file.unlink()
        raise OSError(f"{file.name} does not match its published size or checksum")
