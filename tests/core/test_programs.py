import pytest
import rattler

from memorist.core.errors import SetupError
from memorist.core.programs import ensure_installed
from memorist.core.settings import load_settings


def test_an_interrupted_installation_is_repeated_and_then_cached(tmp_path, monkeypatch):
    attempts = []

    async def mock_solve(*args, **options):
        return []

    async def mock_install(records, prefix, *args, **options):
        attempts.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / f"attempt-{len(attempts)}").touch()
        if len(attempts) == 1:
            raise RuntimeError("connection reset")

    monkeypatch.setattr(rattler, "solve", mock_solve)
    monkeypatch.setattr(rattler, "install", mock_install)
    settings = load_settings(cache=tmp_path / "cache")
    with pytest.raises(SetupError, match=r"connection reset.*try again"):
        ensure_installed(settings, "tool", list)
    for _ in range(2):
        assert [file.name for file in ensure_installed(settings, "tool", list).iterdir()] == [
            "attempt-2"
        ]
