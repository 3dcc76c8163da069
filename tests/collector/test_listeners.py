"""No number of idle or slow senders holds up another."""

import contextlib
import http.client
import socket
import ssl
import threading

import grpc
import pytest
import trustme

from spanlock.otlp import senders
from spanlock.otlp.endpoint import Endpoint
from spanlock.otlp.over_grpc import GrpcListener
from spanlock.otlp.over_http import HttpListener
from spanlock.otlp.tls import Certificate
from support.collector import GRPC_METHODS, PROTOBUF, agent_trace, as_protobuf, until

BODY = as_protobuf(agent_trace(0).request())
HEAD = f"POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: {PROTOBUF}\r\n".encode()
WHOLE = HEAD + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY


class Counting(Endpoint):
    def __init__(self):
        self.spans, self.limits = [], []

    def take(self, items, rejected):
        self.spans += items

    def note_refusal(self, signal, reason):
        pass

    def note_limit(self, limit):
        self.limits.append(limit)


@pytest.fixture
def endpoint():
    return Counting()


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(endpoint, stack):
    listener = HttpListener(endpoint, "127.0.0.1", 0)
    stack.callback(listener.stop)

    def connect(data):
        sender = stack.enter_context(socket.create_connection(("127.0.0.1", listener.port), 60))
        sender.sendall(data)
        return sender

    return connect


def reply_to(sender):
    (response := http.client.HTTPResponse(sender)).begin()
    return response.status, response.read()


def test_stalled_senders_keep_their_place_while_others_are_served(connect, endpoint):
    cuts = [0, 20, len(WHOLE) - 9] * 30
    stalled = [connect(WHOLE[:cut]) for cut in cuts]
    assert reply_to(connect(WHOLE)) == (200, b"")
    for sender, cut in zip(stalled, cuts, strict=True):
        sender.sendall(WHOLE[cut:])
        assert reply_to(sender) == (200, b"")
    assert (len(endpoint.spans), endpoint.limits) == (6 * 91, [])


@pytest.mark.parametrize(
    ("limit", "setting", "value", "words"),
    [
        ("connections", "MOST_CONNECTIONS", 1, b"connections is reached"),
        ("request_bytes", "MOST_BYTES", len(BODY) + 99, b"unfinished requests is reached"),
    ],
    ids=["connections", "bytes"],
)
def test_past_a_limit_the_quietest_is_told_to_retry(
    limit, setting, value, words, connect, endpoint, monkeypatch
):
    monkeypatch.setattr(senders, setting, value)
    stalled = connect(WHOLE[:-9])
    until(lambda: reply_to(connect(WHOLE))[0] == 200 and endpoint.limits)
    status, message = reply_to(stalled)
    assert (status, words in message, endpoint.limits[0]) == (503, True, limit)


def test_a_connection_serves_many_requests_and_survives_no_nonsense(connect, endpoint):
    sender = connect(HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
    assert sender.recv(99).startswith(b"HTTP/1.1 100")
    sender.sendall(BODY)
    assert reply_to(sender)[0] == 200
    sender.sendall(WHOLE)
    assert reply_to(sender)[0] == 200
    sender.sendall(WHOLE[:-9])
    sender.shutdown(socket.SHUT_WR)
    assert reply_to(sender)[0] == reply_to(connect(b"\x16\x03 hello\r\n\r\n"))[0] == 400
    assert len(endpoint.spans) == 12


def test_a_handshake_that_never_comes_holds_up_no_other(endpoint, stack, tmp_path):
    issued = (authority := trustme.CA()).issue_cert("localhost")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "both.pem")
    listener = HttpListener(endpoint, "127.0.0.1", 0, Certificate(pem, pem))
    stack.callback(listener.stop)
    silent, plain = (socket.create_connection(("127.0.0.1", listener.port), 60) for _ in range(2))
    authority.configure_trust(context := ssl.create_default_context())
    for raw in (plain, silent):
        with context.wrap_socket(raw, server_hostname="localhost") as sender:
            sender.sendall(WHOLE)
            assert reply_to(sender)[0] == 200


def test_grpc_calls_whose_bodies_stall_hold_up_no_other(endpoint, stack, monkeypatch):
    monkeypatch.setattr(senders, "MOST_CONNECTIONS", 30)
    listener, released = GrpcListener(endpoint, "127.0.0.1", 0), threading.Event()
    stack.callback(listener.stop)
    address, options = f"127.0.0.1:{listener.port}", [("grpc.enable_http_proxy", 0)]
    channel = stack.enter_context(grpc.insecure_channel(address, options))
    stack.callback(released.set)

    def late_body():
        released.wait()
        yield BODY

    stalled = [channel.stream_unary(GRPC_METHODS["traces"]).future(late_body()) for _ in range(31)]
    until(lambda: endpoint.limits)
    assert channel.unary_unary(GRPC_METHODS["traces"])(BODY, timeout=60) == b""
    released.set()
    assert sorted(call.code().name for call in stalled) == ["CANCELLED"] * 2 + ["OK"] * 29
    assert endpoint.limits == ["connections"] * 2
