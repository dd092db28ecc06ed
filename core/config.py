"""Updates `config.toml`, preserving its other keys and comments."""

from collections.abc import Mapping
from typing import Any

from memorist.core.files import write_atomically
from memorist.core.settings import Settings


def save_settings(settings: Settings, values: Mapping[str, Any]) -> None:
    """Write `values` to `settings.config_file` atomically."""
    import tomlkit

    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = settings.config_file.resolve()
    config = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
    config.update(values)
    with write_atomically(path) as temporary_file:
        temporary_file.write_text(config.as_string(), encoding="utf-8")
