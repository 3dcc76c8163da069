"""Langfuse observations: its SDK's spans, and its exports, which move content out of attributes."""

from collections.abc import Mapping

from spanlock.dialects import bodies, langchain, payloads
from spanlock.dialects.call import Call, CallKind
from spanlock.dialects.genai import documents, retrieval_args
from spanlock.dialects.library import Convention, Package
from spanlock.dialects.operations import add_operation
from spanlock.dialects.shapes.blocks import arguments
from spanlock.dialects.shapes.messages import read_messages
from spanlock.dialects.shapes.params import OFTEN_UNSEEN, read_params, read_usage
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import content, decoded, mapping
from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.span import Span

PREFIX = "langfuse.observation."
_KINDS: dict[str, CallKind] = {
    "generation": "model",
    "tool": "tool",
    "retriever": "retrieval",
    "embedding": "embedding",
    "agent": "agent",
}
_OF_A_MESSAGE = frozenset({"role", "type", "tool_calls", "toolName"})

CONVENTION = Convention(
    attributes=[f"{PREFIX}type"],
    settings=(f"{PREFIX}model.parameters",),
    request=(f"{PREFIX}input",),
    response=(f"{PREFIX}output",),
)


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.kind = call.kind or _KINDS.get(text(attributes, f"{PREFIX}type").lower())
    given, returned = (decoded(attributes.get(PREFIX + side)) for side in ("input", "output"))
    if call.kind is None and text(attributes, f"{PREFIX}type").lower() == "span":
        # Tools had no type of their own before its third version.
        is_a_tool = "gen_ai.tool.name" in attributes or langchain.is_a_tool_message(returned)
        call.kind = "tool" if is_a_tool else None
    if call.kind == "model":
        _read_generation(span, given, returned, call, cache)
    elif call.kind == "agent" and "gen_ai.operation.name" not in attributes:
        call.name = call.name or span.name
    elif text(attributes, f"{PREFIX}type").lower() == "guardrail":
        add_operation(call, "guardrail", span.name, None, content(returned))
    elif call.is_step:
        call.name = (
            call.name or text(attributes, "gen_ai.tool.name", f"{PREFIX}model.name") or span.name
        )
        is_search = call.kind == "retrieval"
        if call.args is None and given is not None:
            call.args = retrieval_args(given) if is_search else arguments(_named(given))
            call.bare_args = True
        if call.result is None and returned is not None and call.kind != "embedding":
            call.result = documents(returned) if is_search else content(returned)
            langchain.read_tool_message(returned, call.name, call)


def _named(given: Json) -> Json:
    if isinstance(given, Mapping) and set(given) == {"args", "kwargs"} and not given["args"]:
        return given["kwargs"]
    return given


def _read_generation(
    span: Span, given: Json, returned: Json, call: Call, cache: PromptCache
) -> None:
    attributes = span.attributes
    call.name = call.name or text(attributes, "gen_ai.request.model", f"{PREFIX}model.name")
    usage = mapping(attributes.get(f"{PREFIX}usage_details"))
    call.usage = call.usage or read_usage(
        first(usage, "input", "prompt_tokens", "input_tokens"),
        first(usage, "output", "completion_tokens", "output_tokens"),
        mapping(attributes.get(f"{PREFIX}cost_details")).get("total"),
    )
    if call.params is None and "gen_ai.request.model" not in attributes:
        call.params = read_params(mapping(attributes.get(f"{PREFIX}model.parameters")))
        call.unseen |= OFTEN_UNSEEN
    named = (attributes.get(f"{PREFIX}prompt.{key}") for key in ("name", "version"))
    call.note_prompt(*named)
    if isinstance(given, Mapping) and "role" not in given:
        payloads.read_model(call, given, None, {}, cache)
    elif call.prompt is None and given is not None:
        messages = [item for item in listed(given) if not _is_definition(item)]
        if definitions := [item["content"] for item in listed(given) if _is_definition(item)]:
            call.tools = call.tools or cache.tools(definitions)
        system = (
            None
            if dig(messages, 0, "role") == "system"
            else attributes.get("gen_ai.system_instructions")
        )
        call.prompt = cache.extend(cache.instructions(system), read_messages(messages))
    if call.output is not None or returned is None:
        return
    head = listed(returned)[0] if returned else returned
    if isinstance(head, Mapping) and not _OF_A_MESSAGE.isdisjoint(head):
        call.output = bodies.choices_of([returned])
    elif isinstance(returned, Mapping):
        bodies.read_response(call, returned)
    if (
        call.output is None
        and isinstance(returned, (Mapping, list))
        and payloads.may_hold_a_call(returned)
    ):
        payloads.read_output(call, returned)
    elif call.output is None:  # Structured output, or text.
        call.output = bodies.choices_of([{"content": [{"type": "text", "text": returned}]}])


def _is_definition(message: Json) -> bool:
    """Its LangChain handler lists tool definitions as messages."""
    return bool(dig(message, "content", "type") == "function")


LIBRARIES = (Package("langfuse", decorates_tools=True),)
