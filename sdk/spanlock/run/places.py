"""Where a value sits in a run.

A value has several paths, so that `search.args.query` also reaches the copy of that call in each
later prompt.
"""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

from spanlock.run import message as parts
from spanlock.run.message import Part
from spanlock.run.paths import Path, covers
from spanlock.run.step import APPROVAL, Step

FIELDS = frozenset(
    {"agent", "answer", "args", "error", "model", "output", "params", "prompt", "result", "tools"}
)
_PRIVATE_PARTS = frozenset({parts.TOOL_RESULT, parts.OBSERVATION, parts.MEDIA})
_CALLS = (parts.TOOL_CALL, parts.HOSTED_CALL, parts.BEGUN_CALL)


class Place(NamedTuple):
    paths: tuple[Path, ...]
    """The first is the one in a report; the last is the narrowest one to ignore."""
    private: bool = False
    """Whether a `standard` bundle keeps only the fingerprint."""

    def reported(self, below: Path = ()) -> Path:
        return (*self.paths[0], *below)

    def narrowest(self, below: Path = ()) -> Path:
        return (*self.paths[-1], *below)

    @property
    def is_a_schema(self) -> bool:
        return self.paths[0][0] == "tools"


def place_at(*path: str, private: bool = False) -> Place:
    return Place((path,), private)


ANSWER = place_at("answer")
PARAMS = place_at("params")
MODEL = place_at("model")
REPLY = place_at("reply")
FINISH_REASON = place_at("finish_reason")

Within: TypeAlias = tuple[Path, ...]
"""The paths of the field that a message is in."""
IN_PROMPT: Within = (("prompt",),)
IN_TOOLS: Within = (("tools",),)
IN_OUTPUT: Within = (("output",),)
IN_ANSWER: Within = (("answer",), ("output",), ("answer",))


@lru_cache(maxsize=4096)
def step_place(kind: str, name: str, field: str) -> Place:
    """A step's `args`, `result`, `error` or `agent`."""
    private = field == "result" and kind != "custom"
    if kind == "model" or not name:
        return place_at(field, private=private)
    return Place(((field,), (*_subject((name,)), field)), private)


@lru_cache(maxsize=4096)
def places_of_call(kind: str, name: str) -> tuple[Place, Place]:
    """Of its arguments and its result."""
    return step_place(kind, name, "args"), step_place(kind, name, "result")


def place_in(step: Step, field: str) -> Place:
    return step_place(step.kind, step.name, field)


def exchange_place(step: Step) -> Place:
    return Place((_exchange_path(step.name, step.is_on_network),))


def http_place(step: Step, field: str, within: Within = IN_OUTPUT) -> Place:
    """The rest of a call's `request` or `response`."""
    if step.kind == "exchange":
        return _side_of_exchange(step.name, step.is_on_network, field)
    own: Path = (field,)
    if field == "response" and step.error is not None:
        return Place((own, ("error",), own))
    return Place((own, *within, own) if field == "response" and step.kind == "model" else (own,))


def extra_place(step: Step, key: str, within: Within = IN_OUTPUT) -> Place:
    """What nobody has read may be anything, so it is private."""
    if key == "facts":
        return place_at(key) if step.kind == "model" else place_in(step, key)
    if key == "settings":
        return Place((("params",), ("request",), ("params",)), private=True)
    if key == APPROVAL:
        return Place(place_in(step, key).paths, private=True)
    if step.kind == "model":
        beside = IN_PROMPT if key == "request" else within
        return Place(((key,), *beside, (key,)), private=True)
    beside = place_in(step, "args" if key == "request" else "result").paths
    return Place(((key,), *beside, *place_in(step, key).paths), private=True)


def part_place(within: Within, role: str, part: Part) -> Place:
    """A part of a message in the `prompt`, the `tools`, the `output` or the `answer`."""
    return place_of_part(within, role, part.type, part.name)


def selects(pattern: str, place: Place, below: Path = ()) -> bool:
    return any(covers(pattern, path + below) for path in place.paths)


def _exchange_path(name: str, is_on_network: bool) -> Path:
    return _subject((name,) if is_on_network else tuple(name.split(".")))


@lru_cache(maxsize=4096)
def _side_of_exchange(name: str, is_on_network: bool, field: str) -> Place:
    path = (*_exchange_path(name, is_on_network), field)
    return Place((path, (field,), path), private=is_on_network and field == "response")


def _subject(name: tuple[str, ...]) -> Path:
    """Without the prefix, ignore="answer" would swallow a tool that is called `answer`."""
    return ("step", *name) if name[0].partition(".")[0] in FIELDS else name


@lru_cache(maxsize=4096)
def place_of_part(within: Within, role: str, kind: str, name: str) -> Place:
    if kind == parts.TOOL_DEFINITION:
        return place_at("tools", name)
    paths = within
    if within == IN_PROMPT:
        paths = (("prompt", role),)
        if role == "assistant" and kind not in _CALLS:
            paths = (*paths, ("output",), *paths)
    if kind in _CALLS:
        paths = ((*paths[0], "args"), *step_place("tool", name, "args").paths)
    elif kind in (parts.TOOL_RESULT, parts.HOSTED_RESULT):
        paths = (*paths, *step_place("tool", name, "result").paths)
    elif kind == parts.OBSERVATION:
        paths = (*paths, ("result",))
    elif kind == parts.REASONING:
        paths = tuple((*outer, "reasoning") for outer in paths if outer != ("answer",))
    return Place(paths, kind in _PRIVATE_PARTS)
