"""DSPy under OpenInference."""

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.openinference import KIND
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import mapping
from spanlock.run.span import Span

CONVENTION = Convention(["openinference.instrumentation.dspy"])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    if span.attributes.get(KIND) == "TOOL":
        call.name = span.name.removesuffix(".__call__").removesuffix(".acall")
        if set(given := mapping(span.attributes.get("input.value"))) == {"kwargs"}:
            call.args = arguments(given["kwargs"])


LIBRARIES = (
    Instrumentor(
        "openinference.instrumentation.dspy",
        "Its spans hold only reprs. Where DSPy calls LiteLLM, instrument that too; else wrap the "
        'model\'s calls in spanlock.step(name, "model").',
    ),
)
