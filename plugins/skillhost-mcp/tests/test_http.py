import httpx2
import pytest
from mcp import Client
from skillhost_mcp import create_app
from starlette.applications import Starlette
from starlette.routing import Mount

from skillhost import ConfigError, Resolver

pytestmark = pytest.mark.anyio

ELSEWHERE = "192.0.2.7"


@pytest.fixture
def status(skills):
    """Calls the app directly, with no socket, as if from the address `peer`."""

    async def status(headers=None, peer="127.0.0.1", padding=0, **options):
        transport = httpx2.ASGITransport(create_app(Resolver(skills, scopes=()), **options), client=(peer, 1))
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"padding": "x" * padding}}
        async with httpx2.AsyncClient(transport=transport, headers={"Accept": "application/json"}) as http:
            return (await http.post("http://127.0.0.1:8000/mcp", json=request, headers=headers)).status_code

    return status


async def test_by_default_only_this_machine_is_served(status):
    assert await status() == 200
    assert await status({"Host": "localhost", "Origin": "http://localhost:3000"}, peer="::1") == 200
    assert await status(peer=ELSEWHERE) == 403
    assert await status({"X-Forwarded-For": ELSEWHERE}) == 403
    assert await status({"Host": "rebound.example:8000"}) == 421
    assert await status({"Origin": "https://site.example"}) == 403
    assert await status({"Origin": "https://site.example"}, allowed_origins=["https://site.example/"]) == 200
    assert await status(padding=5_000_000) == 413


async def test_a_token(status):
    right = {"Authorization": "Bearer sesame"}
    assert await status(token="sesame") == 401
    assert await status({"Authorization": "Bearer sesam"}, token="sesame") == 401
    assert await status(right, peer=ELSEWHERE, token="sesame") == 200
    assert await status(right | {"Host": "skills.example"}, token="sesame") == 421
    for allowed in ("skills.example", "*"):
        assert await status(right | {"Host": "skills.example:8443"}, token="sesame", allowed_hosts=[allowed]) == 200


async def test_the_hosts_own_auth(status):
    assert await status({"Host": "a.example"}, ELSEWHERE, host_authenticates=True, allowed_hosts=["a.example"]) == 200


@pytest.mark.parametrize("options", [{"allowed_hosts": ["a.example"]}, {"allowed_hosts": "*"}, {"token": ""}])
def test_an_open_server_is_refused(skills, options):
    with pytest.raises(ConfigError):
        create_app(Resolver(skills, scopes=()), **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mounted_in_another_app(skills, host, mode):
    address = host(Starlette(routes=[Mount("/skills", create_app(Resolver(skills, scopes=())))]))
    async with Client(f"{address}/skills/mcp", mode=mode) as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["notes", "orders"]
