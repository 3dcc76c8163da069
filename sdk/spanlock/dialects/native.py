"""What `spanlock.step()` adds to the GenAI conventions: custom steps, and token ids."""

from msgspec import UNSET

from spanlock.dialects.call import Call
from spanlock.dialects.library import Convention, Instrumentor
from spanlock.dialects.shapes.params import read_params
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.shapes.values import decoded, mapping
from spanlock.run.canonical import Json, clean_text
from spanlock.run.content import Content, content_of
from spanlock.run.lookup import listed, text
from spanlock.run.notices import Unseen
from spanlock.run.span import Attributes, Span
from spanlock.run.step import Tokens
from spanlock.run.values.reading import content_with

INSTRUMENTOR = "spanlock"
STEP_NAME = "spanlock.step.name"
STEP_INPUT = "spanlock.step.input"
STEP_OUTPUT = "spanlock.step.output"
OBSTACLE = "spanlock.tool.obstacle"
READ_ONLY = "spanlock.tool.read_only"
EXACT_INPUT = "spanlock.input.exact"
EXACT_OUTPUT = "spanlock.output.exact"
OUTPUT_TYPES = "spanlock.output.types"
PARTIAL_INPUTS = "spanlock.input.partial"
PARTIAL_OUTPUT = "spanlock.output.partial"
REQUEST_PARAMS = "spanlock.request.params"
INPUT_IDS = "spanlock.input.token_ids"
INPUT_TEXTS = "spanlock.input.tokens"
OUTPUT_IDS = "spanlock.output.token_ids"
OUTPUT_TEXTS = "spanlock.output.tokens"

CONVENTION = Convention([INSTRUMENTOR], [INPUT_IDS, OUTPUT_IDS, STEP_NAME])


def read(span: Span, call: Call, cache: PromptCache) -> None:
    attributes = span.attributes
    call.input_tokens = _tokens(attributes, INPUT_IDS, INPUT_TEXTS, cache)
    call.output_tokens = _tokens(attributes, OUTPUT_IDS, OUTPUT_TEXTS, cache)
    call.obstacle = text(attributes, OBSTACLE)
    call.is_read_only = attributes.get(READ_ONLY) in (True, "true")
    if REQUEST_PARAMS in attributes:
        # The caller chose these, so none needs to pass the allow-list.
        params = mapping(attributes[REQUEST_PARAMS])
        call.params = {
            key: item for key, item in params.items() if not read_params({key: item})
        } | read_params(params)
    if STEP_NAME in attributes:
        call.name = text(attributes, STEP_NAME)
        if "gen_ai.operation.name" not in attributes:
            call.kind = "custom"
    given, returned = (STEP_INPUT, STEP_OUTPUT)
    if span.instrumentor == INSTRUMENTOR and "gen_ai.tool.name" in attributes:
        given, returned = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
    if given in attributes:
        call.args = content_with(decoded(attributes[given]), _form(attributes, EXACT_INPUT))
    if returned in attributes:
        exact, types = _form(attributes, EXACT_OUTPUT), _form(attributes, OUTPUT_TYPES)
        call.result = content_with(decoded(attributes[returned]), exact, types)
    name = call.name or text(attributes, "gen_ai.tool.name")
    for path in listed(attributes.get(PARTIAL_INPUTS)):
        call.unseen |= {Unseen.PART_OF_INPUT(clean_text(f"{name}.{path}"))}
    if PARTIAL_OUTPUT in attributes:
        call.unseen |= {Unseen.PART_OF_RESULT(name)}


def _form(attributes: Attributes, key: str) -> Json:
    return decoded(attributes[key]) if key in attributes else UNSET


def _tokens(attributes: Attributes, ids: str, texts: str, cache: PromptCache) -> Tokens | None:
    if ids not in attributes:
        return None

    def under(key: str) -> Content:
        return content_of(cache.tokens(listed(decoded(attributes[key]))))

    return Tokens(under(ids), under(texts) if texts in attributes else None)


LIBRARIES = (
    Instrumentor(INSTRUMENTOR, "Give spanlock.step() its input=, and call set_output() inside it."),
)
