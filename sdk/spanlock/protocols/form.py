"""A request's form: what reading it as messages passes over, though a provider refuses or obeys it.

Each fact departs from its API's usual form, so most requests have none. Bundles hold these words,
so they never change, and a new fact needs a new format. None may depend on what a model or a tool
happened to give, or on how a stream was cut, as a live run would then differ by chance.
"""

from collections.abc import Iterator, Sequence

from spanlock.run.canonical import Json
from spanlock.run.lookup import dig, listed

SPLIT_RESULTS = "one turn's results are in several messages"
_ORDER = "(order)"
_RESULT_BLOCKS = (
    *("text", "image", "document", "search_result", "tool_reference", "image_url", "file"),
    *("input_text", "input_image", "input_file"),
)


def of_role(role: Json, *usual: str | None) -> Iterator[str]:
    if role not in usual:
        yield f"a message has the role {role}" if role else "a message has no role"


def of_blocks(content: Json) -> Iterator[str]:
    if isinstance(content, list) and any(isinstance(block, str) for block in content):
        yield "a list of blocks holds bare text"


def of_texts(content: Json) -> Iterator[str]:
    """For an API that refuses an empty one."""
    if any(dig(block, "text") == "" for block in listed(content)):
        yield "a text block is empty"


def of_call_ids(ids: Sequence[Json]) -> Iterator[str]:
    if not all(ids):
        yield "a call has no id"
    elif len(set(map(str, ids))) < len(ids):
        yield "two calls have one id"


def of_arguments(arguments: Json, usual: type[str] | type[dict[str, Json]]) -> Iterator[str]:
    """Data equals its JSON text everywhere else."""
    if not isinstance(arguments, usual):
        yield f"a call's arguments are not {'text' if usual is str else 'an object'}"


def of_result(result: Json) -> Iterator[str]:
    """For an API that takes text or blocks."""
    are_blocks = isinstance(result, list) and all(
        dig(block, "type") in _RESULT_BLOCKS for block in result
    )
    if isinstance(result, dict | list) and not are_blocks:
        yield "a result is data, and not text"


def with_field_order(settings: Json) -> Json:
    """A model writes an answer's fields in their schema's order, which `required` may not show.

    This is kept in the schema, so that what ignores or masks the schema reaches it too.
    """
    if isinstance(settings, list):
        return [*map(with_field_order, settings)]
    if not isinstance(settings, dict):
        return settings
    copy = {key: with_field_order(item) for key, item in settings.items()}
    fields = settings.get("properties")
    is_a_schema = settings.get("type") in ("object", "OBJECT") and isinstance(fields, dict)
    names = [*fields] if fields and is_a_schema else []
    return copy | {_ORDER: names} if names[1:] and names != settings.get("required") else copy


def without_field_order(settings: Json) -> Json:
    """For comparing with spans, which do not have it."""
    if isinstance(settings, dict):
        return {key: without_field_order(item) for key, item in settings.items() if key != _ORDER}
    return [*map(without_field_order, settings)] if isinstance(settings, list) else settings
