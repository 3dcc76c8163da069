"""Refusing connections: all where everything is pinned, and any that could carry a pinned call."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry import context

from spanlock.capture.blocks import has_block_context
from spanlock.patches import Patches, setting
from spanlock.pin.journal import Journal, active_journal
from spanlock.pin.notices import Refusal
from spanlock.protocols.traffic import (
    CACHED_DOWNLOADS,
    address_of,
    host_name,
    is_allowed,
    needs_a_lookup,
)
from spanlock.wire.tap import addressee, held_call, is_nested, is_test_client

_is_pairing = ContextVar("spanlock.socketpair", default=False)
"""On Windows an event loop wakes itself through a pair of loopback sockets."""
_WAKE_UP = b"\0"
"""What it sends itself there."""


def refusal(journal: Journal, host: str, port: object = None) -> str | None:
    """None if the connection may be made."""
    if _may_reach(journal, host, port):
        return None
    host = journal.host_names.get(host, host)
    kind = Refusal.CONNECTION if journal.plan.is_offline else Refusal.TRANSPORT_CONNECTION
    return journal.refuse(kind(host if port is None else f"{host}:{port}"))


def _is_offline(journal: Journal) -> bool:
    """A custom transport runs in a replay, and may send a provider's call by any means."""
    call = held_call()
    has_a_call = call is not None and addressee.get() not in call.token_urls
    return journal.plan.is_offline or (has_a_call and journal.answers_every_provider)


def _may_reach(journal: Journal, host: str, port: object) -> bool:
    is_let_through = {host, f"{host}:{port}"} & journal.allowed or is_allowed(
        f"{host_name(host)}:{port}", journal.plan.allow
    )
    return bool(not _is_offline(journal) or is_let_through or _is_anothers(journal))


def _note_addresses(journal: Journal, host: str, port: object, addresses: list[str]) -> None:
    """A host that is allowed by name is connected to by number."""
    for name, suffix in ((host, ""), (f"{host}:{port}", f":{port}")):
        if name in journal.allowed or name in CACHED_DOWNLOADS:
            journal.allowed.update(address + suffix for address in addresses)


def _is_anothers(journal: Journal) -> bool:
    """The application's own exporters, and its background threads, work as before."""
    is_exporter = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)
    return bool(is_exporter or is_test_client.get()) or (
        not has_block_context() and threading.current_thread() in journal.older_threads
    )


def guard_sockets(patches: Patches) -> None:
    for name in ("connect", "connect_ex", "sendto"):
        patches.set(socket.socket, name, _guarded(getattr(socket.socket, name)))
    for kind in (socket.socket, ssl.SSLSocket):
        for name in ("send", "sendall", "sendfile"):
            patches.set(kind, name, _guarded_sending(getattr(kind, name)))
    patches.set(ssl.SSLSocket, "write", _guarded_sending(ssl.SSLSocket.write))
    if hasattr(socket.socket, "sendmsg"):
        patches.set(socket.socket, "sendmsg", _guarded_message(socket.socket.sendmsg))
    patches.set(socket.socket, "accept", _noting_accepted(socket.socket.accept))
    patches.where_possible("asyncio.proactor_events", _guard_proactor)
    patches.set(socket, "socketpair", setting(_is_pairing, True, socket.socketpair))
    patches.set(socket, "getaddrinfo", resolve := _guarded_lookup(socket.getaddrinfo))
    by_name = socket.gethostbyname

    def gethostbyname(host: str) -> str:
        journal = active_journal()
        if journal and host_name(str(host)) in journal.lookups:
            return str(resolve(host, None, socket.AF_INET)[0][4][0])
        return by_name(host)

    patches.set(socket, "gethostbyname", gethostbyname)


def _guard_proactor(module: Any, patches: Patches) -> None:
    """Windows' event loop connects and sends without calling a socket's methods."""
    loop, transport = module.BaseProactorEventLoop, module._ProactorSocketTransport
    patches.set(loop, "sock_connect", _guarded(loop.sock_connect))
    check, write = _guarded_sending(lambda *_: None), transport.write

    def guarded(self: Any, data: Any) -> None:
        check(self.get_extra_info("socket"), data)
        write(self, data)

    patches.set(transport, "write", guarded)


def _guarded_lookup(resolve: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        if (journal := active_journal()) is None:
            return resolve(host, port, *args, **kwargs)
        name = host.decode() if isinstance(host, bytes) else str(host)
        if host is not None and needs_a_lookup(name) and not _may_reach(journal, name, port):
            if (addresses := journal.lookups.get(host_name(name))) is None:
                raise socket.gaierror(socket.EAI_FAIL, refusal(journal, name, port))
            journal.host_names.update(dict.fromkeys(addresses, name))
            found = []
            for address in filter(lambda address: not needs_a_lookup(address), addresses):
                with suppress(socket.gaierror):  # It is not of the family that is asked for.
                    found += resolve(address, port, *args, **kwargs)
            if not found:
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            return found
        found = resolve(host, port, *args, **kwargs)
        _note_addresses(journal, name, port, [str(entry[4][0]) for entry in found])
        return found

    return guarded


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(connection: socket.socket, *args: Any) -> Any:
        journal, address = active_journal(), args[-1]
        # A datagram, such as a log's line, cannot be a call to a model.
        is_a_datagram = getattr(connection, "type", None) == socket.SOCK_DGRAM
        if journal and (journal.plan.is_offline or not is_a_datagram) and not _is_pairing.get():
            target = _target(address)
            if reason := refusal(journal, *target):
                raise ConnectionRefusedError(reason)
            if is_test_client.get() or not _is_anothers(journal):
                journal.open_addresses.add(target)
        return method(connection, *args)

    return guarded


def _guarded_sending(method: Callable[..., Any]) -> Callable[..., Any]:
    """A pool may hand out a connection that an earlier test, or the recording, has opened."""

    def guarded(connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
        journal = _own_journal()
        is_held = journal and (journal.plan.network or journal.answers_every_provider)
        if journal and is_held and _is_offline(journal) and args != (_WAKE_UP,):
            target = _reached_by(connection, journal)
            if target and (reason := refusal(journal, *target)):
                if held_call():  # httpcore would go on to wait for a response.
                    with suppress(OSError, TypeError):
                        socket.socket.shutdown(connection, socket.SHUT_RDWR)
                raise ConnectionResetError(reason)
        return method(connection, *args, **kwargs)

    return guarded


def _guarded_message(send: Callable[..., Any]) -> Callable[..., Any]:
    """With an address it is a `sendto`. Without one, asyncio writes lines with it."""
    addressed, connected = _guarded(send), _guarded_sending(send)
    return lambda connection, *args: (addressed if args[3:] and args[3] else connected)(
        connection, *args
    )


def _own_journal() -> Journal | None:
    """Only in the block's own code. A thread that a server starts answers whoever has come."""
    journal = active_journal()
    is_own = journal and (has_block_context() or threading.current_thread() in journal.own_threads)
    return journal if is_own else None


def _reached_by(connection: socket.socket, journal: Journal) -> tuple[str, object] | None:
    """None where the block has let the connection through, or it is to an allowed host."""
    try:
        own, (host, port) = _target(connection.getsockname()), _target(connection.getpeername())
    except OSError:
        return None
    if (
        connection.type != socket.SOCK_STREAM
        or not host
        or own in journal.listeners
        or (journal.plan.is_offline and (host, port) in journal.open_addresses)
    ):
        return None
    if (url := addressee.get()) and (named := address_of(url)).endswith(f":{port}"):
        return None if is_allowed(named, journal.plan.allow) else (host, port)
    if name := getattr(connection, "server_hostname", None):
        return None if is_allowed(f"{host_name(host)}:{port}", journal.plan.allow) else (name, port)
    return None if _is_an_allowed_names(journal, host, port) else (host, port)


def _is_an_allowed_names(journal: Journal, address: str, port: object) -> bool:
    """The last resort, since a name's addresses may have changed since it was connected to."""
    if _may_reach(journal, address, port):
        return True
    for name, _, its_port in (entry.partition(":") for entry in journal.plan.allow):
        if needs_a_lookup(name) and its_port in ("", str(port)):
            with suppress(OSError, UnicodeError):
                setting(is_nested, True, socket.getaddrinfo)(name, port)  # This notes them.
    return _may_reach(journal, address, port)


def _noting_accepted(accept: Callable[..., Any]) -> Callable[..., Any]:
    def noting(listener: socket.socket) -> Any:
        accepted = accept(listener)
        if journal := active_journal():
            journal.listeners.add(_target(accepted[0].getsockname()))
        return accepted

    return noting


def _target(address: object) -> tuple[str, object]:
    return (str(address[0]), address[1]) if isinstance(address, tuple) else (str(address), None)
