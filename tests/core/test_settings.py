import pytest

from memorist.core.errors import InvalidInput
from memorist.core.settings import load_settings


def test_precedence_is_arguments_then_environment_then_file(home, monkeypatch):
    home.mkdir()
    (home / "config.toml").write_text('model = "file"\nollama_host = "file"\npreset = "small"')
    assert (load_settings().model, load_settings().ollama_host) == ("file", "file")
    monkeypatch.setenv("MEMORIST_MODEL", "env")
    monkeypatch.setenv("OLLAMA_HOST", "env")
    assert (load_settings().model, load_settings().ollama_host) == ("env", "env")
    settings = load_settings(model="argument", ollama_host="argument")
    assert (settings.model, settings.ollama_host, settings.preset) == (
        "argument",
        "argument",
        "small",
    )


def test_a_storage_directory_overrides_the_database_url(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORIST_DATABASE_URL", "postgresql://elsewhere/db")
    settings = load_settings(tmp_path)
    assert (settings.database_url, settings.postgres_directory) == (None, tmp_path / "postgres")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("modle = 'x'", "modle"), ("model = ", "config.toml"), ("timezone = 'Mars'", "timezone")],
)
def test_an_invalid_file_names_the_cause(home, text, cause, monkeypatch):
    monkeypatch.delenv("MEMORIST_TIMEZONE")
    home.mkdir()
    (home / "config.toml").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        load_settings()
