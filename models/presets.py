"""The models used when the user names none, fetched on first use."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from memorist.core.config import save_settings
from memorist.core.errors import InvalidInput, SetupError
from memorist.core.programs import lock_download
from memorist.core.progress import ask_confirmation, print_notice
from memorist.core.settings import Settings, read_config
from memorist.models.ollama import normalize_model_name, open_ollama
from memorist.models.recipes import MINILM, SMOLLM2, SMOLLM3

if TYPE_CHECKING:
    from memorist.models.installer import ModelInstaller

T = TypeVar("T")
ModelRole = Literal["chat", "embed"]
_ROLES: tuple[ModelRole, ...] = ("chat", "embed")

PRESETS: dict[str, dict[ModelRole, str]] = {
    "default": {"chat": "qwen3.5:4b", "embed": "qwen3-embedding:0.6b"},
    "small": {"chat": SMOLLM3, "embed": MINILM},
}

_DOWNLOAD_GIGABYTES = {"qwen3.5:4b": 3.4, "qwen3-embedding:0.6b": 0.6, SMOLLM3: 6.2, MINILM: 0.1}

HOSTED_PREFIXES = ("openai/", "anthropic/")
"""The prefixes of model names that Ollama does not serve."""

_resolved_names: dict[tuple[object, ...], str] = {}


async def resolve_model_name(settings: Settings, role: ModelRole) -> str:
    """Return the configured model for `role`, or else the preset's, installing it if missing."""
    if configured_name := _get_configured_name(settings, role):
        return configured_name
    key = (settings.home, settings.ollama_host, settings.preset, role)
    if key not in _resolved_names:
        name = _get_preset(settings.preset)[role] if settings.preset else ""
        if normalize_model_name(name) not in await _list_installed_models(settings):

            def install_preset(installer: "ModelInstaller") -> str:
                # A saved preset is no consent to a chat model that a later release put in it.
                if name and role == "chat" and not installer.has_model(name):
                    _confirm_download([name])
                return _install_preset_model(settings, installer, role)

            name = await _run_installer(settings, install_preset)
        _resolved_names[key] = name
    return _resolved_names[key]


async def find_installed_chat_model(settings: Settings) -> str | None:
    """Return the configured chat model, or else an installed preset's. Nothing is downloaded."""
    if settings.model:
        return settings.model
    presets = [_get_preset(settings.preset)] if settings.preset else PRESETS.values()
    installed = await _list_installed_models(settings)
    return next((p["chat"] for p in presets if normalize_model_name(p["chat"]) in installed), None)


async def install_models(settings: Settings, preset: str | None = None) -> dict[ModelRole, str]:
    """Install the models that `settings` need from Ollama, and save `preset` if it is given."""
    if preset:
        _get_preset(preset)
        settings = settings.model_copy(update={"preset": preset})
    if _needs_ollama(settings):
        await _list_installed_models(settings)  # Raises a clear error if Ollama is down.
        names = await _run_installer(settings, partial(_install_all_models, settings))
    else:
        names = {role: await resolve_model_name(settings, role) for role in _ROLES}
    if preset:
        save_settings(settings, {"preset": preset})
    return names


def is_hosted(name: str | None) -> bool:
    """Whether a provider other than Ollama serves `name`. None stands for the preset's model."""
    return name is not None and name.startswith(HOSTED_PREFIXES)


def _needs_ollama(settings: Settings) -> bool:
    names = (settings.model, settings.summary_model or settings.model, settings.embed_model)
    return not all(map(is_hosted, names))


def _get_configured_name(settings: Settings, role: ModelRole) -> str | None:
    return settings.model if role == "chat" else settings.embed_model


def _get_preset(name: str) -> dict[ModelRole, str]:
    if name not in PRESETS:
        raise InvalidInput(f"There is no preset {name!r}. Choose {' or '.join(PRESETS)}.")
    return PRESETS[name]


async def _list_installed_models(settings: Settings) -> set[str]:
    return set(await (await open_ollama(settings)).list_digests())


def _install_all_models(settings: Settings, installer: "ModelInstaller") -> dict[ModelRole, str]:
    for name in (settings.model, settings.embed_model, settings.summary_model):
        if name and not is_hosted(name):
            installer.install_model(name.removeprefix("ollama/"))

    def resolve_names() -> dict[ModelRole, str]:
        return {
            role: _get_configured_name(settings, role)
            or _install_preset_model(settings, installer, role)
            for role in _ROLES
        }

    if not settings.preset:  # A later role's download may change the preset of an earlier role.
        resolve_names()
    return resolve_names()


def _install_preset_model(settings: Settings, installer: "ModelInstaller", role: ModelRole) -> str:
    # Another process may have saved a preset since `settings` were loaded.
    preset = settings.preset or read_config(settings.config_file).get("preset")
    name = _get_preset(preset or _select_preset(settings, installer, role))[role]
    installer.install_model(name)
    return name


def _select_preset(settings: Settings, installer: "ModelInstaller", role: ModelRole) -> str:
    """Select a first run's preset: one that is installed, else the best that can be downloaded."""
    from memorist.models.installer import LibraryUnreachable

    def list_missing_models(preset: str) -> list[str]:
        return [
            name
            for each_role, name in PRESETS[preset].items()
            if not _get_configured_name(settings, each_role) and not installer.has_model(name)
        ]

    preset = max(PRESETS, key=lambda name: sum(map(installer.has_model, PRESETS[name].values())))
    if missing_models := list_missing_models(preset):
        if PRESETS[preset][role] not in missing_models:
            return preset  # Not saved: only a download shows whether the rest is reachable.
        _confirm_download(missing_models)
        try:
            installer.install_model(PRESETS[preset][role])
        except LibraryUnreachable:
            print_notice("Ollama's library can't be reached.")
            preset = "small"
            if missing_models := list_missing_models(preset):
                _confirm_download(missing_models)
            installer.install_model(PRESETS[preset][role])
    if preset != "default":
        print_notice(
            f"Using the {preset} models. To switch, run `memorist setup --models default`."
        )
    save_settings(settings, {"preset": preset})
    return preset


def _confirm_download(names: list[str]) -> None:
    """Ask on a terminal, and raise SetupError if the user declines."""
    gigabytes = sum(_DOWNLOAD_GIGABYTES[name] for name in names)
    if not ask_confirmation(
        f"Memorist needs {' and '.join(names)} ({gigabytes:.1f} GB). Download now?"
    ):
        example = f", such as MEMORIST_MODEL={SMOLLM2}" if SMOLLM3 in names else ""
        raise SetupError(
            "No model was downloaded. Run `memorist setup` when you are ready, "
            f"or name your own with MEMORIST_MODEL and MEMORIST_EMBED_MODEL{example}."
        )


async def _run_installer(settings: Settings, operation: Callable[["ModelInstaller"], T]) -> T:
    """Run `operation` in one process at a time, on a daemon thread so that Ctrl-C exits."""
    url = await (await open_ollama(settings)).get_url()
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_operation() -> None:
        try:
            from memorist.models.installer import ModelInstaller

            with (
                lock_download(settings, "models"),
                closing(ModelInstaller(settings, url)) as installer,
            ):
                result = operation(installer)
            future.set_result(result)
        except Exception as error:  # noqa: BLE001  (raised again in the caller)
            future.set_exception(error)

    threading.Thread(target=run_operation, daemon=True).start()
    return await asyncio.wrap_future(future)
