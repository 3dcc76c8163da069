"""With the network pinned, each HTTP client gets what it got live, and sends nothing."""

import asyncio
import gzip
import http.cookiejar
import io
import os
import socket
import urllib.error
import urllib.request
from contextlib import suppress
from functools import partial

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

from support.provider import Reply, offline, refusal


def with_httpx(library, method, url, body, timeout):
    with library.Client(verify=False, timeout=timeout, follow_redirects=True) as client:
        response = client.request(method, url, content=body)
    return response.status_code, response.reason_phrase, str(response.url), response.content


async def with_async_httpx(method, url, body, timeout):
    async with httpx.AsyncClient(verify=False, timeout=timeout, follow_redirects=True) as client:
        response = await client.request(method, url, content=body)
    return response.status_code, response.reason_phrase, str(response.url), response.content


async def with_aiohttp(method, url, body, timeout):
    jar, limit = aiohttp.CookieJar(unsafe=True), aiohttp.ClientTimeout(total=timeout)
    async with (
        aiohttp.ClientSession(cookie_jar=jar, timeout=limit) as session,
        session.request(method, url, data=body) as response,
    ):
        return response.status, response.reason, str(response.url), await response.read()


def with_requests(method, url, body, timeout):
    response = requests.request(method, url, data=body, timeout=timeout)
    return response.status_code, response.reason, response.url, response.content


def with_urllib3(method, url, body, timeout):
    retries = urllib3.Retry(connect=0, read=0, redirect=3)
    response = urllib3.PoolManager().request(method, url, body, timeout=timeout, retries=retries)
    return response.status, response.reason, response.url, response.data


def with_urllib(method, url, body, timeout):
    opener = urllib.request.build_opener(
        urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    )
    try:
        response = opener.open(urllib.request.Request(url, body, method=method), timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.reason, response.url, response.read()


CLIENTS = {
    "httpx": partial(with_httpx, httpx),
    "httpx2": partial(with_httpx, httpx2),
    "async httpx": with_async_httpx,
    "aiohttp": with_aiohttp,
    "requests": with_requests,
    "urllib3": with_urllib3,
    "urllib": with_urllib,
}


@pytest.fixture(params=CLIENTS)
def fetch(request):
    def fetch(url, body=None, method=None, timeout=20):
        try:
            got = CLIENTS[request.param](method or ("POST" if body else "GET"), url, body, timeout)
            return asyncio.run(got) if asyncio.iscoroutine(got) else got
        except Exception as error:
            return type(error), str(error)

    fetch.name = request.param
    return fetch


def test_statuses_reasons_and_bodies(fetch, service, tmp_path):
    picture = bytes(range(256)) * 40
    service.gives(
        Reply({"sky": "clear"}),
        Reply(b"<p>No.</p>", 404, {"content-type": "text/html"}, reason="File not found"),
        Reply(picture, headers={"content-type": "image/png"}),
        Reply("Tromsø".encode("latin-1"), headers={"content-type": "text/plain; charset=latin-1"}),
        Reply(b"", 204),
    )
    _, got = offline(lambda: [fetch(f"{service.url}/x?n={n}") for n in range(5)], service, tmp_path)
    assert (got[1][:2], got[2][3]) == ((404, "File not found"), picture)


def test_a_redirect_and_its_cookie(fetch, service, tmp_path):
    cookie = "session=a1b2c3d4e5; Path=/; Expires=Wed, 01 Jan 2070 00:00:00 GMT"
    service.gives(Reply(b"", 302, {"location": "/home", "set-cookie": cookie}), {"is": "home"})
    bundle, got = offline(lambda: fetch(f"{service.url}/login"), service, tmp_path)
    assert got[2].endswith("/home")
    assert ("cookie" in service.received[1].headers) == (fetch.name != "urllib3")
    assert "/start" in refusal(bundle, lambda: fetch(f"{service.url}/start"), service)


def test_a_changed_body_is_named_and_never_sent(fetch, service, tmp_path):
    def send(body):
        return lambda: fetch(f"{service.url}/notes", body)

    bundle, _ = offline(send(b'{"to": "Ann", "text": "See you soon"}'), service, tmp_path)
    report = refusal(bundle, send(b'{"text": "See you never", "to": "Ann"}'), service)
    assert 'localhost.request.body.text, word 2: "soon" -> "never"' in report
    assert "nearest recorded request: POST http://localhost/notes" in report
    bundle, _ = offline(send(b"\xff\x00binary"), service, tmp_path)
    assert "request.body.fingerprint" in refusal(bundle, send(b"\xff\x01binary"), service)


def test_failures_come_again_in_the_same_words(fetch, service, tmp_path):
    """An agent shows the model what it caught."""
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}/"
    service.script = lambda request: (
        service.never.wait(5) and None if "slow" in request.path else None
    )

    def work():
        return [fetch(nowhere), fetch(f"{service.url}/slow", timeout=0.2), fetch(service.url, b"x")]

    _, got = offline(work, service, tmp_path)
    assert all(issubclass(kind, Exception) for kind, _ in got)


def upload_with_requests(url, data):
    return requests.post(url, data={"title": "Plan"}, files={"file": ("plan.pdf", data)}).json()


def upload_with_httpx(url, data):
    with httpx.Client(verify=False) as client:
        return client.post(url, data={"title": "Plan"}, files={"file": ("plan.pdf", data)}).json()


def upload_with_aiohttp(url, data):
    async def upload():
        form = aiohttp.FormData({"title": "Plan"})
        form.add_field("file", data, filename="plan.pdf")
        async with aiohttp.ClientSession() as session, session.post(url, data=form) as response:
            return await response.json()

    return asyncio.run(upload())


def upload_from_a_generator(url, data):
    return requests.post(url, data=iter([data[:2], data[2:]])).json()


def through_one_buffer(data):
    file, buffer = io.BytesIO(data), bytearray(2)
    while size := file.readinto(buffer):
        yield memoryview(buffer)[:size]


def upload_a_buffer_with_requests(url, data):
    return requests.post(url, data=through_one_buffer(data)).json()


def upload_a_buffer_with_httpx(url, data):
    headers = {"content-length": str(len(data))}
    return httpx.post(url, content=through_one_buffer(data), headers=headers, verify=False).json()


def posted_with_aiohttp(url, body):
    async def upload():
        async with aiohttp.ClientSession() as session, session.post(url, data=body) as response:
            return await response.json()

    return asyncio.run(upload())


def upload_a_buffer_with_aiohttp(url, data):
    async def pieces():
        for piece in through_one_buffer(data):
            yield piece

    return posted_with_aiohttp(url, pieces())


def upload_a_pipe_with_aiohttp(url, data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return posted_with_aiohttp(url, os.fdopen(reading, "rb"))


def test_a_text_file_can_be_uploaded_from_its_second_line(service, tmp_path):
    (path := tmp_path / "rows.csv").write_text("name\nada\n")

    def upload():
        with path.open() as file:
            next(file)
            return posted_with_aiohttp(service.url, file)

    offline(upload, service, tmp_path)
    assert service.received[0].body == b"ada\n"


@pytest.mark.parametrize(
    "upload",
    [
        upload_with_requests,
        upload_with_httpx,
        upload_with_aiohttp,
        upload_from_a_generator,
        upload_a_buffer_with_requests,
        upload_a_buffer_with_httpx,
        upload_a_buffer_with_aiohttp,
        upload_a_pipe_with_aiohttp,
    ],
)
def test_uploads_match_by_content_whatever_their_boundary(upload, service, tmp_path):
    bundle, _ = offline(partial(upload, service.url, b"%PDF\xff1"), service, tmp_path)
    assert b"%PDF\xff1" in service.received[0].body

    def other():
        with suppress(Exception):
            upload(service.url, b"%PDF\xff2")

    assert "fingerprint" in refusal(bundle, other, service)


def test_headers_that_code_acts_on(service, tmp_path):
    headers = {"link": '</2>; rel="next"', "content-encoding": "gzip", "etag": "7"}
    service.gives(Reply(gzip.compress(b"[1]"), headers=headers))

    def work():
        page, head = requests.get(service.url), requests.head(service.url)
        return page.json(), page.links, page.headers["date"], head.headers["content-length"]

    offline(work, service, tmp_path)


def test_a_response_that_is_never_read(service, tmp_path):
    def work():
        return urllib.request.urlopen(service.url, b"ping").status

    assert offline(work, service, tmp_path)[1] == 200
