"""Installs models into Ollama: pulled from its library, or imported from Hugging Face."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import ollama

from memorist.core.errors import ModelError
from memorist.core.progress import print_notice, show_progress
from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.models.downloads import download_files, get_version, list_remote_files
from memorist.models.ollama import CONNECT_TIMEOUT, normalize_model_name
from memorist.models.recipes import Recipe, find_recipe

# Peak disk use as a multiple of the download size: at most two float16 copies exist at a time.
_DISK_FACTOR = 2.1
# Ollama replaced its runners in 0.30, and later releases refuse to quantize a GGUF file.
_SERVER_QUANTIZATION_BEFORE = (0, 30)


class LibraryUnreachable(ModelError):
    """Ollama responds, but it can't connect to its library."""


class ModelInstaller:
    """Installs models into the Ollama at `url`. Calls block; hold the "models" download lock."""

    def __init__(self, settings: Settings, url: str) -> None:
        self._download_root = settings.cache / "downloads"
        self._url = url
        self._is_local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
        timeout = httpx.Timeout(settings.model_timeout, connect=CONNECT_TIMEOUT)
        self._client = ollama.Client(url, timeout=timeout, trust_env=False)

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def has_model(self, name: str) -> bool:
        with _translate_errors(name):
            installed_models = self._client.list().models
        return normalize_model_name(name) in {
            normalize_model_name(entry.model or "") for entry in installed_models
        }

    def install_model(self, name: str) -> None:
        """Install `name` unless Ollama has it, resuming an interrupted installation."""
        recipe = find_recipe(name)
        with _translate_errors(name):
            if not self.has_model(name):
                source = "Hugging Face" if recipe else "the Ollama library"
                print_notice(f"Fetching {name} from {source}.")
                if recipe is None:
                    self._pull_model(name)
                elif recipe.server_quantization and self._can_server_quantize():
                    self._import_and_quantize(recipe)
                else:
                    files = self._upload_gguf(recipe, recipe.matrix_type)
                    self._create_model(recipe, files=files)
                self._require_model(name)
            if recipe:
                self._delete_intermediates(recipe)

    def _require_model(self, name: str) -> None:
        if not self.has_model(name):
            raise ModelError(f"Installing {name} was interrupted. Run `memorist setup` to resume.")

    def _pull_model(self, name: str) -> None:
        layers: dict[str, tuple[int, int]] = {}
        try:
            with show_progress(name) as report:
                for step in self._client.pull(name, stream=True):
                    if step.digest and step.total:
                        layers[step.digest] = (step.completed or 0, step.total)
                        report(*map(sum, zip(*layers.values(), strict=True)))
        except (ollama.ResponseError, httpx.ReadTimeout) as error:
            reason = to_single_line(str(error), 160)
            if "file does not exist" in reason:
                raise ModelError(f"Ollama's library has no {name}. Check the name.") from error
            # The library is reachable if it sent data or asked for a newer Ollama.
            if layers or "newer version" in str(error):
                raise
            raise LibraryUnreachable(
                f"Ollama's library can't be reached for {name} ({reason}). "
                "Check the network, or run `memorist setup --models small`."
            ) from error

    def _can_server_quantize(self) -> bool:
        response = httpx.get(f"{self._url}/api/version", trust_env=False).raise_for_status()
        version = tuple(map(int, re.findall(r"\d+", response.json().get("version", ""))[:2]))
        return (0, 0) < version < _SERVER_QUANTIZATION_BEFORE  # A source build reports 0.0.0.

    def _import_and_quantize(self, recipe: Recipe) -> None:
        """Register the float16 upload as a staging model, and quantize from that.

        Ollama deletes a blob only together with the last model that references it.
        """
        staging_name = _get_staging_name(recipe)
        if not self.has_model(staging_name):
            self._client.create(staging_name, files=self._upload_gguf(recipe, "F16"))
            self._require_model(staging_name)
        shutil.rmtree(self._download_root / recipe.repository, ignore_errors=True)
        print_notice(f"Quantizing {recipe.repository} to {recipe.server_quantization}.")
        self._create_model(recipe, from_=staging_name, quantize=recipe.server_quantization)

    def _upload_gguf(self, recipe: Recipe, matrix_type: str) -> dict[str, str]:
        """Download and convert unless the GGUF file exists. Return /api/create's `files`."""
        gguf_file = self._download_root / recipe.repository / f"{matrix_type}.gguf"
        if not gguf_file.exists():
            from memorist.models.converter import convert_to_gguf

            checkpoint_directory = self._download_checkpoint(recipe)
            print_notice(f"Converting {recipe.repository} to GGUF.")
            with show_progress("Converting") as report:
                convert_to_gguf(checkpoint_directory, gguf_file, matrix_type, report)
            shutil.rmtree(checkpoint_directory)
        print_notice(f"Copying {recipe.repository} into Ollama.")
        with show_progress("Copying"):
            return {gguf_file.name: self._client.create_blob(gguf_file)}

    def _download_checkpoint(self, recipe: Recipe) -> Path:
        """Check the free disk space, download `recipe.files`, and return their directory."""
        files = list_remote_files(recipe.repository, recipe.files)
        # One directory for each version, so that a resumed download never mixes two.
        directory = self._download_root / recipe.repository / get_version(files)
        directory.mkdir(parents=True, exist_ok=True)
        total_bytes = sum(file.byte_count for file in files)
        self._check_disk_space(recipe, total_bytes, _get_directory_size(directory.parent))
        if downloaded_bytes := _get_directory_size(directory):
            print_notice(f"Resuming at {_format_size(downloaded_bytes)}.")
        print_notice(f"Downloading {recipe.repository} ({_format_size(total_bytes)}).")
        with show_progress("Downloading") as report:
            download_files(files, directory, report)
        return directory

    def _check_disk_space(self, recipe: Recipe, download_bytes: int, cached_bytes: int) -> None:
        required_bytes = download_bytes * _DISK_FACTOR - cached_bytes
        directories = [self._download_root]
        if self._is_local:
            model_directory = os.environ.get("OLLAMA_MODELS") or Path.home() / ".ollama" / "models"
            directories.append(Path(model_directory).absolute())
        for directory in directories:
            existing_path = next(filter(os.path.exists, (directory, *directory.parents)))
            free_bytes = shutil.disk_usage(existing_path).free
            if free_bytes < required_bytes:
                raise ModelError(
                    f"Installing {recipe.repository} needs {_format_size(required_bytes)} of free "
                    f"disk space for {directory}, which has {_format_size(free_bytes)}. "
                    "Free some space, then run `memorist setup`."
                )

    def _create_model(self, recipe: Recipe, **source: Any) -> None:
        with show_progress(f"Creating {recipe.repository}") as report:
            for step in self._client.create(
                recipe.repository,
                template=recipe.template,
                parameters=recipe.parameters,
                stream=True,
                **source,
            ):
                if step.total:
                    report(step.completed or 0, step.total)

    def _delete_intermediates(self, recipe: Recipe) -> None:
        shutil.rmtree(self._download_root / recipe.repository, ignore_errors=True)
        if recipe.server_quantization and self.has_model(_get_staging_name(recipe)):
            self._client.delete(_get_staging_name(recipe))


def _get_staging_name(recipe: Recipe) -> str:
    return f"{recipe.repository}:memorist-staging"


def _get_directory_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (ollama.ResponseError, httpx.HTTPError, OSError, ValueError) as error:
        raise ModelError(
            f"The model {name} could not be fetched: {to_single_line(str(error), 200)}. "
            "Check the network and the free disk space, then run `memorist setup` to resume."
        ) from error
