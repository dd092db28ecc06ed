"""The servers are slow to start, so these tests share them, and each test has its own users."""

import uuid
from importlib.util import find_spec

import pytest

from tests.support.graph_servers import create_server_environment


@pytest.fixture(scope="package")
def shared_environment(postgres, tmp_path_factory):
    with create_server_environment(postgres, tmp_path_factory) as environment:
        yield environment


@pytest.fixture
def environment(shared_environment, monkeypatch):
    for name, value in shared_environment.variables.items():
        monkeypatch.setenv(name, value)
    shared_environment.reset_model()
    yield shared_environment
    assert shared_environment.read_external_connections() == ""


@pytest.fixture
def database(environment):
    return environment.database


@pytest.fixture
def ollama(environment):
    return environment.ollama


@pytest.fixture
def dev(environment):
    return environment.shared("dev", environment.start_langgraph_dev)


@pytest.fixture
def needs_aegra():
    if find_spec("aegra_api") is None:
        pytest.skip("Aegra needs Python 3.12 or later, and the graph-api extra")


@pytest.fixture
def aegra(environment, needs_aegra):
    return environment.shared("aegra", environment.graph_api)


@pytest.fixture(params=["dev", "aegra"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def alice(environment):
    return await environment.add_user(f"alice-{uuid.uuid4().hex[:8]}")


@pytest.fixture
async def bob(environment):
    return await environment.add_user(f"bob-{uuid.uuid4().hex[:8]}")
