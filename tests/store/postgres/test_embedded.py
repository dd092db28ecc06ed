import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from memorist.core.daemons import Daemon, poll_until
from memorist.core.errors import StorageError
from memorist.core.settings import load_settings
from memorist.store.postgres import embedded

DB_URL = [sys.executable, "-m", "memorist", "db", "url"]


@pytest.fixture
def create_home(tmp_path):
    homes = []

    def create_settings(name="home"):
        homes.append(load_settings(home=tmp_path / name))
        return homes[-1]

    yield create_settings
    for settings in homes:
        embedded.stop_postgres(settings)


def run_query(url, statement, params=None):
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(statement, params)
        return cursor.fetchone()[0] if cursor.description else None


def get_pid_file(settings):
    return settings.postgres_directory / "data" / "postmaster.pid"


def read_postmaster_pid(settings):
    return int(get_pid_file(settings).read_text().split()[0])


def is_reachable(url):
    try:
        return run_query(url, "SELECT true")
    except psycopg.OperationalError:
        return False


def test_the_server_is_private_durable_and_pinned(postgres):
    assert run_query(postgres.url, "SHOW listen_addresses") == ""
    # The fixture overrides it afterwards, with ALTER SYSTEM.
    query = "SELECT setting FROM pg_file_settings WHERE name = 'fsync' ORDER BY seqno LIMIT 1"
    assert run_query(postgres.url, query) == "on"
    assert run_query(postgres.url, "SHOW synchronous_commit") == "on"
    assert run_query(postgres.url, "SHOW server_version").startswith(f"{embedded.MAJOR_VERSION}.")
    assert stat.S_IMODE(Path(conninfo_to_dict(postgres.url)["host"]).stat().st_mode) == 0o700


def test_the_log_holds_no_text_from_a_failed_statement(postgres):
    url = postgres.create()
    run_query(url, "CREATE TABLE t (said text UNIQUE); INSERT INTO t VALUES ('my secret')")
    for statement, params in [
        ("INSERT INTO t VALUES (%s)", ["my secret"]),
        ("SELECT 'my secret'::integer", None),
        ("SELECT 'my secret', pg_terminate_backend(pg_backend_pid())", None),
    ]:
        with pytest.raises(psycopg.Error):
            run_query(url, statement, params)
    log = (postgres.settings.postgres_directory / "server.log").read_text()
    assert "terminating connection" in log
    assert "secret" not in log


def test_several_first_runs_share_one_server_whatever_their_locale(create_home):
    settings = create_home()
    locale_variables = {
        "LC_ALL": "tr_TR.ISO-8859-9",
        "TZ": "Asia/Tokyo",
        "PGPORT": "1",
        "PGDATA": "/none",
    }
    processes = [
        subprocess.Popen(
            DB_URL, env=os.environ | locale_variables, stdout=subprocess.PIPE, text=True
        )
        for _ in range(4)
    ]
    # This reads each pipe to its end, which never comes if the server inherited it.
    [url] = {process.communicate()[0].strip() for process in processes}
    assert [process.returncode for process in processes] == [0] * 4
    assert run_query(url, "SELECT lower('ÉПI') || ' ' || current_setting('timezone')") == "éпi UTC"
    assert os.getsid(read_postmaster_pid(settings)) != os.getsid(0)


def test_a_long_path_with_special_characters_works_without_mode_changes(create_home, tmp_path):
    settings = create_home("""it's a "long", 100% naïve $path & more """ + "x" * 120)
    settings.home.mkdir(mode=0o700)
    directories = [settings.home, *settings.home.parents]
    modes = [directory.stat().st_mode for directory in directories]
    url = embedded.start_postgres(settings)
    run_query(url, "CREATE EXTENSION vector")
    link = Path(conninfo_to_dict(url)["host"])
    assert stat.S_IMODE(link.parent.stat().st_mode) == 0o700
    assert [directory.stat().st_mode for directory in directories] == modes

    shutil.rmtree(link.parent)  # as a cleaner of temporary files would
    assert embedded.start_postgres(settings) == url
    dump = subprocess.check_output([embedded.find_executable(settings, "pg_dump"), url], text=True)
    assert "CREATE EXTENSION IF NOT EXISTS vector" in dump

    link.parent.chmod(0o777)
    with pytest.raises(StorageError, match="not a private directory"):
        embedded.start_postgres(settings)
    link.parent.chmod(0o700)
    assert embedded.stop_postgres(settings)
    assert not link.parent.exists()


def test_committed_data_survives_kill_9_and_a_reused_process_id(create_home):
    settings = create_home()
    url = embedded.start_postgres(settings)
    run_query(url, "CREATE TABLE t AS SELECT 1 AS n")
    with psycopg.connect(url, autocommit=True):  # a session that outlives the postmaster
        os.kill(read_postmaster_pid(settings), signal.SIGKILL)
        assert poll_until(lambda: not is_reachable(url), 30)
        assert embedded.start_postgres(settings) == url
    run_query(url, "INSERT INTO t VALUES (2)")

    with psycopg.connect(url) as conn:
        backends = conn.execute("SELECT pid FROM pg_stat_activity").fetchall()
        for pid in [read_postmaster_pid(settings), *(pid for (pid,) in backends)]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        conn.close()
    assert poll_until(lambda: not is_reachable(url), 30)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated_process:
        other_lines = get_pid_file(settings).read_text().partition("\n")[2]
        assert poll_until(lambda: not Daemon(settings.postgres_directory).is_running(), 30)
        get_pid_file(settings).write_text(f"{unrelated_process.pid}\n{other_lines}")
        assert not embedded.stop_postgres(settings)
        assert run_query(embedded.start_postgres(settings), "SELECT sum(n) FROM t") == 3
        assert unrelated_process.poll() is None


def test_db_stop_stops_it_and_a_moved_home_keeps_its_data(create_home, cli):
    settings, moved = create_home(), create_home("moved")
    assert "No embedded Postgres" in cli("db", "stop").stderr
    url = cli("db", "url").stdout.strip()
    run_query(url, "CREATE TABLE t AS SELECT 7")
    assert "Stopped Postgres" in cli("db", "stop").stderr
    assert not is_reachable(url)
    shutil.copytree(settings.home, moved.home)
    assert run_query(embedded.start_postgres(moved), "TABLE t") == 7

    (settings.postgres_directory / "data" / "PG_VERSION").write_text("17\n")
    with pytest.raises(StorageError, match="written by Postgres 17"):
        embedded.start_postgres(settings)


def test_a_foreign_cluster_is_not_modified(create_home):
    settings = create_home()
    get_pid_file(settings).parent.mkdir(parents=True)
    existing_files = {"PG_VERSION": "18", "postgresql.conf": "port = 5433", "postmaster.pid": "123"}
    for name, text in existing_files.items():
        get_pid_file(settings).with_name(name).write_text(text)
    with pytest.raises(StorageError, match="not made by Memorist"):
        embedded.start_postgres(settings)
    assert {
        file.name: file.read_text() for file in get_pid_file(settings).parent.iterdir()
    } == existing_files


@pytest.mark.parametrize(
    "identity", ["--map-user=1", "--map-root-user"], ids=["ordinary user", "root with one id"]
)
def test_the_server_runs_without_the_setuid_capability(create_home, identity):
    wrapper = ["unshare", "--user", identity]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("needs user namespaces")
    settings = create_home("h")
    environment = os.environ | {"MEMORIST_HOME": str(settings.home)}
    environment["MEMORIST_CACHE"] = str(settings.cache)
    url = subprocess.check_output([*wrapper, *DB_URL], env=environment, text=True)
    assert is_reachable(url.strip())
    subprocess.run([*wrapper, *DB_URL[:-1], "stop"], env=environment, check=True)


def test_a_home_that_is_a_file_gets_one_clear_line(home, cli):
    home.write_text("")
    assert len(cli("db", "url", ok=False).stderr.splitlines()) == 1


def test_the_error_on_windows_names_the_alternatives(create_home, monkeypatch):
    settings = create_home()
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="WSL"):
        patch.setattr(sys, "platform", "win32")
        embedded.start_postgres(settings)


def test_replace_database_name_changes_only_the_name():
    assert (
        embedded.replace_database_name("postgres://u:p@box/a", "b c") == "postgres://u:p@box/b%20c"
    )
    assert (
        embedded.replace_database_name("postgresql:///a?host=/x", "b") == "postgresql:///b?host=/x"
    )
