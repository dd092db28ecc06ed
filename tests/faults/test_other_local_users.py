"""Under root, Postgres runs as `nobody`. That must open nothing to other processes."""

import json
import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from memorist.core.settings import load_settings
from memorist.store.postgres import embedded

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

PROBE = """
import json, os, socket, sys

user, paths = int(sys.argv[1]), sys.argv[2:]
os.setgroups([]), os.setgid(user), os.setuid(user)

def can_open(path):
    try:
        if path.endswith("5432"):
            socket.socket(socket.AF_UNIX).connect(path)
        else:
            os.open(path, os.O_RDONLY)
    except PermissionError:
        return False
    return True

print(json.dumps([path for path in paths if can_open(path)]))
"""


def get_accessible_paths(user, paths):
    command = [sys.executable, "-I", "-S", "-c", PROBE, str(user), *paths]
    return json.loads(subprocess.check_output(command))


def test_data_and_socket_are_private_even_in_world_readable_directories():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        settings = load_settings(home=home)
        directory, data = settings.postgres_directory, settings.postgres_directory / "data"
        directory.mkdir()
        for path in (Path(home), directory):
            path.chmod(0o755)
        embedded.start_postgres(settings)
        try:
            process = Path("/proc", (data / "postmaster.pid").read_text().split()[0])
            paths = [directory / "server.log", data, data / "PG_VERSION", data / ".s.PGSQL.5432"]
            assert len(get_accessible_paths(0, paths)) == len(paths)
            paths += [process / "cwd/PG_VERSION", process / "cwd/.s.PGSQL.5432"]
            for user in (1, pwd.getpwnam("nobody").pw_uid):
                assert get_accessible_paths(user, [home, *paths]) == [home]
            assert list((data / "pg_dynshmem").iterdir()), "its shared memory lies outside"
        finally:
            embedded.stop_postgres(settings)
