"""Settings: arguments first, then the environment, then `config.toml` in the home directory."""

import getpass
import os
import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import platformdirs
from pydantic import AliasChoices, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from memorist.core.errors import InvalidInput

Storage = str | os.PathLike[str]
"""A directory for the embedded Postgres, or a Postgres URL."""


class Settings(BaseSettings):
    """Build one with `load_settings`. Each field is also `MEMORIST_<FIELD>` in the environment."""

    model_config = SettingsConfigDict(
        env_prefix="MEMORIST_", env_ignore_empty=True, populate_by_name=True, frozen=True
    )

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("memorist"))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("memorist"))
    database_url: str | None = Field(None, repr=False)
    database_folder: Path | None = None
    fingerprint_key: str | None = Field(None, min_length=16, repr=False)
    ollama_host: str | None = Field(
        None, validation_alias=AliasChoices("OLLAMA_HOST", "ollama_host")
    )
    preset: str | None = None
    model: str | None = None
    embed_model: str | None = None
    summary_model: str | None = None
    think: bool = False
    timezone: ZoneInfo | None = None
    model_timeout: float = Field(600, gt=0)
    embed_timeout: float = Field(120, gt=0)
    upkeep_idle: float = Field(300, ge=0)
    upkeep_longest_delay: float = Field(3600, ge=0)
    requests_per_minute: int = Field(6000, gt=0)
    max_body_bytes: int = Field(16 * 10**6, gt=0)
    max_upload_bytes: int = Field(4 * 10**9, gt=0)

    @field_validator("home", "cache", "database_folder")
    @classmethod
    def _make_absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @property
    def config_file(self) -> Path:
        return self.home / "config.toml"

    @property
    def postgres_directory(self) -> Path:
        """The embedded server's directory."""
        return (self.database_folder or self.home) / "postgres"

    @property
    def zone(self) -> ZoneInfo:
        import tzlocal

        return self.timezone or tzlocal.get_localzone()


def load_settings(storage: Storage | None = None, **arguments: Any) -> Settings:
    """Load the settings. An argument that is None falls back to the environment and the file."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if storage is not None:
        arguments |= _parse_storage(os.fspath(storage))
    try:
        explicit_settings = Settings(**arguments)
        config = read_config(explicit_settings.config_file)
        return Settings(
            **config
            | {
                name: getattr(explicit_settings, name)
                for name in explicit_settings.model_fields_set
            }
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InvalidInput(
            f"The setting {first_error['loc'][0]} is not valid: {first_error['msg']}. "
            "Correct it in the environment or in config.toml."
        ) from None


def read_config(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`. A missing file is empty."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{path} can't be read: {error}. Correct or remove it.") from None


def get_fingerprint_keys(settings: Settings) -> list[str]:
    """Return the comma-separated keys. The file is read again, as another process may add one."""
    values = [settings.fingerprint_key, read_config(settings.config_file).get("fingerprint_key")]
    keys = (key.strip() for value in values if value for key in str(value).split(","))
    return list(dict.fromkeys(filter(None, keys)))


def get_login_name() -> str:
    """Return the default user id."""
    return getpass.getuser()


def _parse_storage(storage: str) -> dict[str, Any]:
    if storage.startswith(("postgres://", "postgresql://")):
        return {"database_url": storage}
    if "://" in storage or not storage:
        raise InvalidInput("storage must be a directory or a URL that starts with postgresql://.")
    return {"database_url": None, "database_folder": storage}
