"""The spans that the Anthropic SDK emits by itself."""

from spanlock.dialects.call import Call
from spanlock.dialects.genai import tool_output
from spanlock.dialects.library import Convention, Instrumentor, Package
from spanlock.dialects.openinference import switch_on
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import TruncatedError, content
from spanlock.run.lookup import text
from spanlock.run.span import Span

CONVENTION = Convention(["com.anthropic.sdk*"], response=("anthropic.tool_result.content",))


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.finish_reason = text(attributes, "anthropic.message.stop_reason")
    if "anthropic.tool_result.content" in attributes:
        call.result = content(tool_output(attributes["anthropic.tool_result.content"]))
    if attributes.get("anthropic.content.truncated") not in (None, False, "false"):
        raise TruncatedError


LIBRARIES = (
    Instrumentor("com.anthropic.sdk", "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content."),
    Instrumentor(
        "com.anthropic.sdk.python",
        marker_attributes=("anthropic.message.stop_reason", "anthropic.tool_result.content"),
    ),
    Package("anthropic", switch_on("anthropic", "Anthropic"), is_client=True),
)
