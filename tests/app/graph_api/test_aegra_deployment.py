"""Database URL parameters and the shutdown timeout, on Aegra."""

import re
import socket

import pytest

from memorist.core.errors import SetupError
from memorist.server.graph_api.asyncpg_options import build_asyncpg_options
from tests.support.graph_servers import (
    REPOSITORY,
    create_thread_id,
    get_reply_text,
    run_thread_turn,
)


def test_a_required_parameter_that_aegras_driver_lacks_is_refused_by_name():
    url = "postgresql://user@localhost/memory?"
    assert "channel_binding" not in repr(build_asyncpg_options(url + "channel_binding=prefer"))
    with pytest.raises(SetupError, match="does not support channel_binding, options"):
        build_asyncpg_options(url + "channel_binding=require&options=-cjit%3Doff")


async def test_aegras_driver_gets_sslrootcert_and_connect_timeout(needs_aegra, tmp_path):
    import asyncpg

    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        url = f"postgresql://user@127.0.0.1:{silent_server.getsockname()[1]}/memory?"
        certificate_path = tmp_path / "root.crt"
        certificate_path.write_text("not a certificate")
        options = build_asyncpg_options(f"{url}sslmode=verify-full&sslrootcert={certificate_path}")
        with pytest.raises(OSError, match="NO_CERTIFICATE_OR_CRL_FOUND"):
            await asyncpg.connect(**options)
        options = build_asyncpg_options(f"{url}connect_timeout=1")
        assert options["timeout"] == 1
        with pytest.raises(TimeoutError):
            await asyncpg.connect(**options)


async def test_aegra_serves_with_libpq_parameters_in_the_url(environment, needs_aegra, alice, sql):
    url = f"{environment.database}&connect_timeout=7&application_name=my%20api"
    server = environment.graph_api(MEMORIST_DATABASE_URL=url).ready()
    client = server.client(alice)
    assert (
        get_reply_text(await run_thread_turn(client, await create_thread_id(client), "Hello"))
        == "Noted."
    )
    assert sql("SELECT FROM pg_stat_activity WHERE application_name = 'my api'")
    server.stop()


def test_compose_waits_longer_than_aegra_drains(needs_aegra):
    from aegra_api.settings import settings

    compose_text = (REPOSITORY / "compose.yaml").read_text()
    [grace_seconds] = re.findall(r"stop_grace_period: (\d+)s", compose_text)
    assert int(grace_seconds) > settings.worker.WORKER_DRAIN_TIMEOUT + 5
