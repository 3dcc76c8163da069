"""The protocols, and which of them a request is in."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from spanlock.protocols.anthropic import Anthropic
from spanlock.protocols.bedrock import BedrockConverse, BedrockNova
from spanlock.protocols.cohere import Cohere
from spanlock.protocols.completions import BedrockText, Completions
from spanlock.protocols.embeddings import Embeddings
from spanlock.protocols.gemini import Gemini
from spanlock.protocols.ollama import Ollama
from spanlock.protocols.openai_chat import OpenAIChat
from spanlock.protocols.openai_responses import OpenAIResponses
from spanlock.protocols.protocol import Protocol
from spanlock.protocols.streams import Framing
from spanlock.run.canonical import Json

# Where several share a route, the one that is hardest to mistake comes first.
PROTOCOLS: tuple[Protocol, ...] = (
    Embeddings(),
    Anthropic(),
    BedrockNova(),
    OpenAIChat(),
    OpenAIResponses(),
    Gemini(),
    BedrockConverse(),
    Completions(),
    BedrockText(),
    Cohere(),
    Ollama(),
)


_Groups: TypeAlias = Mapping[str, str | None]


class Route(NamedTuple):
    protocol: Protocol
    model: str
    """Where the path names it."""
    framing: Framing | None
    """None where the whole response is asked for."""


@lru_cache(maxsize=64)
def _fitting(protocols: tuple[Protocol, ...], path: str) -> list[tuple[Protocol, _Groups]]:
    matches = ((one, re.search(route, path)) for one in protocols for route in one.routes)
    return [(protocol, found.groupdict()) for protocol, found in matches if found]


def is_model_path(path: str) -> bool:
    """Whether a request's body is worth a look."""
    return bool(_fitting(PROTOCOLS, path))


def route_of(path: str, body: Json) -> Route | None:
    """None for a request that is no model call. `path` is decoded."""
    for protocol, groups in _fitting(PROTOCOLS, path) if isinstance(body, dict) else ():
        if protocol.recognises(body, model := groups.get("model") or ""):
            return Route(protocol, model, _framing(protocol, groups, body))
    return None


def non_model_route_of(path: str, body: Json) -> Route | None:
    for protocol in PROTOCOLS if isinstance(body, dict) else ():
        if found := re.search(protocol.non_model_route, path):
            return Route(protocol, found.groupdict().get("model") or "", None)
    return None


def _framing(protocol: Protocol, groups: _Groups, body: Mapping[str, Json]) -> Framing | None:
    in_body = body.get("stream", protocol.streams_by_default)
    if not groups.get("stream", in_body):
        return None
    return "chunks" if "chunks" in groups else protocol.framing
