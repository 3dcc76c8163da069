"""One step of a run."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from spanlock.run.canonical import Json, combine
from spanlock.run.content import Content, visible
from spanlock.run.http import NETWORK, Http, Reply
from spanlock.run.message import (
    HOSTED_CALL,
    HOSTED_RESULT,
    OTHER,
    TEXT,
    TOOL_CALL,
    Message,
    Part,
    Prompt,
)

Kind: TypeAlias = Literal["model", "tool", "retrieval", "embedding", "custom", "exchange"]
Evidence: TypeAlias = Literal["span", "inferred", "requested"]
Unreached: TypeAlias = Literal["", "declined", "by framework"]
"""Why a call reached no function: a person turned it down, or its framework answered it."""
Lane: TypeAlias = tuple[int, int, int]
"""The start, end and number of a branch that ran beside another."""

APPROVAL = "approval"
"""The name of a pause, and the key among a step's extras of what a person was shown."""
WAITS = "pauses for a person"
"""The obstacle of a tool that is called again once it has an answer."""
PAUSE, LATER_PAUSE = "pause", "later pause"
"""The operation of a run's first wait for a person outside a tool call, and of each other one."""

TIMEOUT_WORDS = r"time[d _-]*out|deadline"

_CUT_OFF = {
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens", "modellength"), "token limit"),
    "modelcontextwindowexceeded": "token limit",
    **dict.fromkeys(("contentfilter", "contentfiltered", "guardrailintervened"), "content filter"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibitedcontent"), "content filter"),
    **dict.fromkeys(("spii", "imagesafety", "refusal"), "content filter"),
    **dict.fromkeys(("error", "malformedfunctioncall", "incomplete"), "failure"),
}
_AT_THEIR_OWN_STEPS = frozenset({TOOL_CALL, HOSTED_CALL, HOSTED_RESULT})


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Tokens(Struct, frozen=True, omit_defaults=True, gc=False):
    """A local model's own tokens."""

    ids: Content
    texts: Content | None = None


class ModelCall(Struct, frozen=True, eq=False, gc=False):
    """What went to a model and what came back. None stands for what the spans did not show."""

    params: Content | None = None
    tools: Message | None = None
    prompt: Prompt | None = None
    output: tuple[Message, ...] | None = None
    """One message for each choice."""
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    finish_reason: str = ""
    response_id: str = ""

    @property
    def cut_off_by(self) -> str:
        """What ended the output early, in the same words for every provider. Else empty."""
        return cut_off_by(self.finish_reason)

    def requests(self) -> list[Part]:
        """The tool calls of the first choice, which is the one that agents act on."""
        return self.output[0].parts_of(TOOL_CALL) if self.output else []

    def texts(self) -> list[Content]:
        """Of the first choice."""
        return [part.content for part in self.output[0].parts_of(TEXT)] if self.output else []

    def said(self) -> list[Message]:
        """The output without its tool calls, which are compared at their own steps."""
        if not self.output:
            return []
        first, *others = self.output
        parts: list[Part] = []
        details: dict[str, Part] = {}
        for part in first.parts:
            if part.type not in _AT_THEIR_OWN_STEPS:
                parts.append(part)
            elif part.details:
                details[part.details.fingerprint()] = Part(OTHER, part.details)
        is_whole = len(parts) == len(first.parts) and not first.name
        return [first if is_whole else Message(first.role, (*parts, *details.values())), *others]

    def fingerprint(self) -> str:
        return combine(
            self.params.fingerprint() if self.params else "-",
            self.tools.fingerprint() if self.tools else "-",
            self.prompt.fingerprint() if self.prompt else "-",
            self.input_tokens.ids.fingerprint() if self.input_tokens else "-",
            self.output_tokens.ids.fingerprint() if self.output_tokens else "-",
            *map(Message.fingerprint, self.said()),
            *((cut_off,) if (cut_off := cut_off_by(self.finish_reason)) else ()),
        )


class Step(Struct, frozen=True, kw_only=True, eq=False, gc=False):
    """A model call, tool call, retrieval, embedding or `spanlock.step()` block.

    Any other call to a provider is an exchange. It has this shape, but is kept beside the steps.
    """

    index: int = 0
    kind: Kind
    name: str
    """The model's, tool's or block's name."""
    evidence: Evidence = "span"
    path: tuple[str, ...] = ()
    """The named agents that the step ran in, outermost first."""
    error: str | None = None
    """The type of the failure. A failed tool's message is its result."""
    digest: str = ""
    """The fingerprint, once it has been asked for. Sealing changes most, so none is made early."""

    parent: int | None = None
    """The step that this one ran inside."""
    cause: int | None = None
    """The model step that asked for this tool, or whose tools this model step heard back from."""
    start: int = 0
    """Nanoseconds since the run began, as is `end`."""
    end: int = 0
    lanes: tuple[Lane, ...] = ()
    """Outermost first."""

    model_call: ModelCall | None = None
    requested: Content | None = None
    executed: Content | None = None
    returned: Content | None = None
    call_id: str = ""
    usage: Usage | None = None
    instrumentor: str = ""
    http: Http | None = None
    reply: Reply | None = None
    """The provider's whole response, where a span in a trace file held it."""
    hosted: bool = False
    """Whether this is a tool that the provider ran itself."""
    unreached: Unreached = ""
    paused: bool = False
    """Whether it waited for a person. Only a block can tell."""
    timed_out: bool = False
    """Whether its failure's message says so. Most bundles do not keep the message itself."""
    obstacle: str = ""
    """What this tool does that no pin can stand in for, as it would follow the tool's name."""
    asked_for: str = ""
    """The tool that the model named, where another ran under its call's id."""
    operation: str = ""
    """For a guardrail, a reranker and the like: which it is."""
    extras: Mapping[str, Content] | None = None
    """The `facts` that a dialect noted, and what was left unread of the span's `settings`,
    `request` and `response`."""

    @property
    def args(self) -> Json:
        """The arguments that the model asked for, else those that the step ran with."""
        arguments = arguments_of(self)
        return arguments.data if arguments else None

    @property
    def result(self) -> Json:
        """What the step returned, or a model's text. None where only a fingerprint is kept."""
        if self.model_call is None:
            return self.returned.data if self.returned else None
        texts = self.model_call.texts()
        is_known = self.model_call.output is not None and all(text.readable for text in texts)
        return "".join(str(text.value) for text in texts) if is_known else None

    @property
    def exchange(self) -> ModelCall | None:
        """The first release's name for `model_call`."""
        return self.model_call

    @property
    def output_hidden(self) -> bool:
        """Whether this is a model call whose requests, if it made any, are unknown."""
        return self.model_call is not None and self.model_call.output is None and self.error is None

    @property
    def is_on_network(self) -> bool:
        return self.http is not None and self.http.protocol == NETWORK

    @property
    def is_partial(self) -> bool:
        return self.http is not None and self.http.is_partial

    def interval(self, depth: int) -> tuple[int, int]:
        """Seen from outside a lane, a step lasts as long as that lane."""
        return self.lanes[depth][:2] if depth < len(self.lanes) else (self.start, self.end)

    @property
    def fingerprint(self) -> str:
        """Equal for two steps only if strict comparison would find nothing between them."""
        if not self.digest:
            force_setattr(self, "digest", self.compute_fingerprint())
        return self.digest

    def compute_fingerprint(self) -> str:
        fields = [
            self.kind,
            self.name,
            self.evidence,
            "/".join(self.path),
            self.error or "",
            self.model_call.fingerprint() if self.model_call else "-",
            self.requested.identity() if self.requested else "-",
            self.executed.identity() if self.executed else "-",
            self.returned.identity() if self.returned else "-",
        ]
        if self.http:
            fields.append(self.http.fingerprint())
        if self.asked_for:
            fields.append(self.asked_for)
        if self.paused:
            fields.append(WAITS)
        if extras := self.extras:
            fields += [key + extras[key].fingerprint() for key in sorted(extras)]
        return combine(*fields)

    def __repr__(self) -> str:
        return f"Step({self.index}, {self.kind}, {self.name!r})"


@lru_cache(maxsize=64)
def cut_off_by(finish_reason: str) -> str:
    return _CUT_OFF.get(re.sub("[^a-z]", "", finish_reason.lower().rpartition(".")[2]), "")


def tells_of_a_timeout(message: str) -> bool:
    return bool(re.search(TIMEOUT_WORDS, message[:300], re.I))


def copy_with(step: Step, **changes: Any) -> Step:
    return replace(step, digest="", **changes)


def arguments_of(step: Step) -> Content | None:
    """Those that the model asked for, else those that the step ran with, if either was seen."""
    return visible(step.requested) or visible(step.executed)


def prompt_of(step: Step) -> Prompt | None:
    return step.model_call.prompt if step.model_call else None
