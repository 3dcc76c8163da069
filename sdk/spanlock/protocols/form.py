"""A request's form: what reading it as messages passes over, though a provider refuses or obeys it.

Each fact departs from its API's usual form, so most requests have none. Bundles hold these words,
so they never change, and a new fact needs a new format.
"""

from collections.abc import Iterator, Sequence

from spanlock.run.canonical import Json
from spanlock.run.lookup import dig

SPLIT_RESULTS = "one turn's results are in several messages"
_RESULT_BLOCKS = (
    *("text", "image", "document", "search_result", "tool_reference", "image_url", "file"),
    *("input_text", "input_image", "input_file"),
)


def of_role(role: Json, *usual: str | None) -> Iterator[str]:
    if role not in usual:
        yield f"a message has the role {role}" if role else "a message has no role"


def of_blocks(content: Json) -> Iterator[str]:
    for block in content if isinstance(content, list) else ():
        if isinstance(block, str):
            yield "a list of blocks holds bare text"
        elif dig(block, "text") == "":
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
    if isinstance(result, dict | list) and not (result and are_blocks):
        yield "a result is data, and not text"


def of_schemas(settings: Json) -> Iterator[str]:
    """A model writes an answer's fields in their schema's order, which `required` mostly shows."""
    if isinstance(settings, dict) and isinstance(fields := settings.get("properties"), dict):
        required = settings.get("required")
        shown = required if isinstance(required, list) else sorted(fields)
        if [name for name in fields if name in shown] != shown:
            yield f"an answer's fields are in the order {', '.join(fields)}"
    if isinstance(settings, dict | list):
        for item in settings.values() if isinstance(settings, dict) else settings:
            yield from of_schemas(item)
