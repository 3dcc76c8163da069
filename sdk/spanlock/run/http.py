"""A call to a provider as it crossed the wire: as it was seen, and as a step keeps it."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from spanlock.run.canonical import Json, combine, parse_json
from spanlock.run.content import Content

INSTRUMENTOR = "spanlock.wire"
NETWORK = "network"
"""In place of a protocol, for an exchange with anything but a provider."""
REASON, FAILURE = ":reason", ":failure"
"""Among a reply's headers: its status's phrase, and the text of what its client raised."""
MAX_BODY_BYTES = 64 << 20

Ending: TypeAlias = Literal["whole", "abandoned", "cancelled", "timeout", "broken"]
"""How a response ended: it came whole, the client stopped reading, the client stopped waiting,
or the connection timed out or broke."""

Encoding: TypeAlias = Literal["text", "base64", "eventstream"]


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: Mapping[str, str]
    """With lower-case names. They hold credentials, so a request is never kept."""
    body: bytes | None = b""
    """None where it could not be seen whole."""
    to: Literal["provider", "network", "telemetry"] = "provider"
    secrets: Mapping[str, tuple[str, ...]] = {}
    """The values of the environment variables that hold keys, each with their names."""


class Response(Struct):
    status: int = 0
    """Zero where none came."""
    headers: list[tuple[str, str]] = []
    body: bytes | None = b""
    """None where it is over the limit."""
    ending: Ending = "whole"
    exception: str = ""
    """The name of the class that the client raised."""


class HttpSpan(Struct, kw_only=True):
    """One attempt at a request, in the context of the code that made it."""

    trace_id: str
    span_id: str
    parent_id: str = ""
    enclosing_id: str = ""
    """An open span of an instrumentor that never makes its spans the current one."""
    start: int
    end: int
    task_number: int = 0
    worker: int = 0
    is_dispatched: bool = False
    request: Request
    response: Response


class Reply(Struct, frozen=True, omit_defaults=True, gc=False):
    """A response as it is kept for replay. It is never compared."""

    status: int = 0
    headers: Content | None = None
    body: Content | None = None
    """Always text, so that it is given back to the byte."""
    encoding: Encoding = "text"
    ending: Ending = "whole"
    exception: str = ""
    keys: dict[str, tuple[str, ...]] = {}
    """On the network, by a place in its request: the variables whose keys were there."""

    @property
    def failed(self) -> bool:
        return self.status >= 400 or self.ending in ("timeout", "broken")


class Http(Struct, frozen=True, omit_defaults=True, eq=False, gc=False):
    """What the wire adds to a step."""

    protocol: str = ""
    """Empty for a route that no protocol reads."""
    model: str = ""
    """As it was asked for. An instrumentor may give the step another name."""
    request: Content | None = None
    """All of it that the step's other fields do not hold, but for what is volatile."""
    response: Content | None = None
    """Likewise."""
    replies: tuple[Reply, ...] = ()
    """One for each attempt."""
    refers_to: tuple[int, ...] = ()
    """For each id in the request that this run was issued: the call that it was issued to."""
    is_stream: bool = False
    is_partial: bool = False
    """Whether the client left a stream before its end. How much had come by then is luck."""
    worker: int = 0
    """The same for calls that one thread or task made or waited for, whose order is no luck."""
    address: str = ""
    """On the network: the host and port, for `allow`. A test's own server changes its port."""
    credentials: tuple[str, ...] = ()
    """On the network: the request's fields that were left out as credentials."""
    is_optional: bool = False
    """Whether it is made depends on what ran before, as with a token's refresh."""

    @property
    def writes(self) -> bool:
        """For an exchange. One whose method cannot be seen counts."""
        sent = self.request.data if self.request else None
        return not (isinstance(sent, dict) and sent.get("method") in ("GET", "HEAD"))

    def fingerprint(self) -> str:
        contents = (self.request, self.response)
        return combine(
            self.protocol, self.model, *[item.fingerprint() if item else "-" for item in contents]
        )


def json_body(request: Request) -> Json:
    """None for any other body. Clients send JSON under all sorts of content types."""
    if not request.body or request.body[:64].lstrip()[:1] not in (b"{", b"["):
        return None
    try:
        return parse_json(request.body)
    except ValueError:
        return None
