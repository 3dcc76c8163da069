"""A connection from before the block is refused, unless it is to a host that is allowed."""

import asyncio
import http.client
import socket
import ssl
import threading
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import httpx
import pytest
import requests
import trustme
from opentelemetry import context

import spanlock
from support.provider import captured, refusal, stored


@pytest.fixture(autouse=True)
def addresses(monkeypatch):
    """All that the resolver knows."""
    known, real = {"db.test": "127.0.0.1", "other.test": "127.0.0.2"}, socket.getaddrinfo

    def resolve(host, *args, **kwargs):
        return real(known.get(host, "127.0.0.1"), *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("NO_PROXY", "*")
    return known


@pytest.fixture
def bundle(tmp_path):
    return stored(captured(in_a_tool(lambda: None), network=True)[0], tmp_path, "full")


def in_a_tool(work):
    @spanlock.tool
    def save():
        with suppress(OSError):
            work()

    return save


def posting(connection):
    def work():
        connection.request("POST", "/save")
        connection.getresponse().read()

    connection.connect()
    return in_a_tool(work)


def test_it_is_known_by_the_addresses_of_the_allowed_names(bundle, service):
    port = service.server_port
    for allow in ("localhost", "db.test", f"db.test:{port}"):
        with closing(http.client.HTTPConnection("db.test", port)) as pooled:
            work = posting(pooled)
            with spanlock.replay(bundle, "network", allow=allow):
                work()
    assert len(service.received) == 3
    for allow in ("other.test", f"other.test:{port}", "db.test:1", "127.0.0.2"):
        with closing(http.client.HTTPConnection("db.test", port)) as pooled:
            report = refusal(bundle, posting(pooled), service, allow=allow)
        assert f'allow="127.0.0.1:{port}"' in report


def test_with_tls_it_is_known_by_its_name(bundle, service, addresses):
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    (authority := trustme.CA()).issue_cert("db.test").configure_cert(serving)
    authority.configure_trust(trusting)
    accept, port = service.get_request, service.server_port
    service.get_request = lambda: (serving.wrap_socket(accept()[0], server_side=True), ("", 0))
    with closing(http.client.HTTPSConnection("db.test", port, context=trusting)) as pooled:
        work = posting(pooled)
        addresses.update({"db.test": "127.0.0.2", "other.test": "127.0.0.1"})
        for allow in ("db.test", "127.0.0.1"):
            with spanlock.replay(bundle, "network", allow=allow):
                work()
        assert len(service.received) == 2
        assert f'allow="db.test:{port}"' in refusal(bundle, work, service, allow="other.test")


@pytest.mark.parametrize("library", [requests, httpx, aiohttp])
def test_a_client_still_reaches_an_allowed_host_that_has_moved(library, bundle, service, addresses):
    url = f"http://db.test:{service.server_port}"

    async def main():
        async with aiohttp.ClientSession() as session:
            with requests.Session() if library is requests else httpx.Client() as client:

                async def post():
                    await (await session.post(url)).read() if library is aiohttp else client.post(
                        url
                    )

                await post()
                addresses["db.test"] = "127.0.0.2"
                with spanlock.replay(bundle, "network", allow="db.test"):
                    in_a_tool(lambda: None)()
                    await post()

    asyncio.run(main())
    assert len(service.received) == 2


def in_a_thread(connection, file):
    def send():
        with suppress(OSError):
            connection.sendall(b"data")

    (thread := threading.Thread(target=send)).start()
    thread.join()


WAYS = {
    "sendfile": lambda connection, file: connection.sendfile(file),
    "thread": in_a_thread,
}
if hasattr(socket.socket, "sendmsg"):
    WAYS["sendmsg"] = lambda connection, file: connection.sendmsg([b"data"])


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_sending_is_refused(way, bundle, service):
    with (
        socket.create_connection(service.server_address) as pooled,
        Path(__file__).open("rb") as file,
    ):
        work = in_a_tool(lambda: WAYS[way](pooled, file))
        assert "was refused" in refusal(bundle, work, service)


def test_a_background_threads_connection_does_not_open_its_address(bundle, service):
    with closing(http.client.HTTPConnection(*service.server_address)) as pooled:
        save, due = posting(pooled), threading.Event()
        heartbeat = threading.Thread(
            target=lambda: due.wait(30) and socket.create_connection(service.server_address).close()
        )
        heartbeat.start()
        work = lambda: (due.set(), heartbeat.join(), save())  # noqa: E731
        assert "was refused" in refusal(bundle, work, service)


def test_it_is_refused_with_the_model_and_all_tools_pinned_but_not_with_less(bundle, service):
    with closing(http.client.HTTPConnection(*service.server_address)) as pooled:
        save = posting(pooled).__wrapped__
        work = lambda: (in_a_tool(lambda: None)(), save())  # noqa: E731
        with spanlock.replay(bundle, "tools"):
            work()
        assert "was refused" in refusal(bundle, work, service, pin=("model", "tools"))


def test_an_older_thread_and_an_exporter_go_on_using_theirs(bundle, service):
    with closing(http.client.HTTPConnection(*service.server_address)) as pooled:
        save, due = posting(pooled).__wrapped__, threading.Event()
        older = threading.Thread(target=lambda: due.wait(30) and save())
        older.start()
        with spanlock.replay(bundle, "network"):
            in_a_tool(lambda: (due.set(), older.join()))()
            token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
            save()
            socket.create_connection(service.server_address).close()
            context.detach(token)
    assert len(service.received) == 2


@pytest.mark.skipif("sendmsg" not in WAYS, reason="Windows has no sendmsg")
def test_a_datagram_is_refused_by_its_address(bundle, service):
    with socket.socket(type=socket.SOCK_DGRAM) as own, socket.socket(type=socket.SOCK_DGRAM) as to:
        to.bind(("127.0.0.1", 0))
        work = in_a_tool(lambda: own.sendmsg([b"data"], [], 0, to.getsockname()))
        assert f'allow="127.0.0.1:{to.getsockname()[1]}"' in refusal(bundle, work, service)
