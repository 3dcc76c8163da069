"""The Model Context Protocol. Client and server each have a span for one tool call."""

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.run.lookup import text
from spanlock.run.span import Span

_NO_CONTENT = "MCP's spans have no content: instrument the model client or the framework too."


def is_a_relay(instrumentor: str) -> bool:
    """Its spans say nothing of prompts or agents."""
    return "mcp" in instrumentor


CONVENTION = Convention(attributes=["mcp.method.name"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    if span.attributes["mcp.method.name"] == "tools/call":
        call.kind, call.relayed = "tool", True
        call.name = text(span.attributes, "gen_ai.tool.name") or span.name.rpartition(" ")[2]
    else:
        call.kind = "plain"


LIBRARIES = (
    Instrumentor("mcp", _NO_CONTENT, marker_attributes=("mcp.method.name",)),
    Instrumentor("fastmcp", _NO_CONTENT),
    Package("mcp", context_types=("Context",)),
    Package("fastmcp", context_types=("Context",)),
)
