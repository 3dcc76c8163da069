"""Mistral under OpenInference, whose flattened messages lack ids and tool definitions."""

from spanlock.dialects import bodies
from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.openinference import AS_DICTS, UNHIDE
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import PLACEHOLDER, mapping
from spanlock.run.lookup import listed
from spanlock.run.span import Span

_UNREAD = {"role": "user", "content": PLACEHOLDER}

CONVENTION = Convention(["openinference.instrumentation.mistralai"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    request = mapping(span.attributes.get("input.value"))
    if messages := listed(request.get("messages")):
        # One of the SDK's own objects is left out of those, and is only a repr here.
        readable = [_UNREAD if isinstance(message, str) else message for message in messages]
        bodies.read_request(call, {**request, "messages": readable}, cache)


LIBRARIES = (Instrumentor("openinference.instrumentation.mistralai", f"{AS_DICTS} {UNHIDE}"),)
