"""What one span says about one call."""

from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from spanlock.dialects.shapes.prompts import Link
from spanlock.run.canonical import Json
from spanlock.run.content import Content
from spanlock.run.http import Http, Reply
from spanlock.run.message import TOOL_CALL, Message, Prompt
from spanlock.run.notices import Cause, Notice
from spanlock.run.step import Kind, Tokens, Usage

CallKind: TypeAlias = Kind | Literal["agent", "plain"]
STEP_KINDS = frozenset(get_args(Kind))


class Call(Struct, kw_only=True, eq=False, gc=False):
    """Dialects fill this in turn, and a later one leaves alone what an earlier one has set."""

    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    instrumentor: str
    span_name: str
    task_number: int = 0

    kind: CallKind | None = None
    name: str = ""
    agent: str = ""
    """The agent that the span says it ran in."""
    error: str | None = None
    timed_out: bool = False
    usage: Usage | None = None
    flaw: Cause | None = None
    """Why content is missing, where the cause is not that it was switched off."""
    unseen: frozenset[Notice] = frozenset()
    """Fields that this instrumentor never emits."""

    instructions: Link | None = None
    """An agent's. With its `params` and `tools`, they stand in for what its calls' spans lack."""
    params: dict[str, Json] | None = None
    tools: Message | None = None
    prompt: Prompt | None = None
    output: tuple[Message, ...] | None = None
    output_tools: frozenset[str] = frozenset()
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    finish_reason: str = ""
    response_id: str = ""
    has_stable_prompt: bool = False
    """Whether the dialect took out of `prompt` what varies by chance, as another's copy has not."""
    withheld: bool = False
    """Whether the span had messages, but none whose content can be read."""
    runs_tools: Literal["traced", "unseen"] | None = None
    """Whether the client may run tools inside this call, and whether anything would show them."""
    advice: str = ""
    """How to make them show."""
    first_prompt: Prompt | None = None
    """Where the span shows those turns: the start of `prompt` that the client was given."""

    gave_output: bool = False
    """For an agent: whether its span holds an output, which a model will have written."""

    call_id: str = ""
    args: Content | None = None
    result: Content | None = None
    bare_args: bool = False
    """Whether `args` may be a lone argument's value, without its name."""
    relayed: bool = False
    """Whether the span is a hop on the way to a tool, as each side of an MCP call is."""
    gives_answer: bool = False
    """Whether this is the tool with which an agent ends its run."""

    is_read_only: bool = False
    obstacle: str = ""
    """As a step's."""
    is_paused: bool = False
    """Whether the tool stopped to wait for a person, and may be called again."""
    was_resumed: bool = False
    """Whether a person has answered such a pause."""
    is_declined: bool = False
    is_bypassed: bool = False
    """Whether a tool's span ended without its function being called, as an adapter saw."""
    seen: tuple[Content | None, Content | None] = (None, None)
    """The arguments and the result as an adapter saw them, for where nothing else shows them."""

    asked_for: str = ""
    operation: str = ""
    """As a step's, like the one above."""
    operation_step: "Call | None" = None
    """The step of a span that is an operation."""

    facts: dict[str, Json] | None = None
    read_whole: tuple[str, ...] = ()
    """Attributes of which nothing can have been left unread. This only saves time."""
    unread: dict[str, dict[str, Json]] | None = None
    """By side and by path."""
    not_understood: dict[str, str] | None = None
    """For a field that is missing: the attribute that may hold it."""
    unread_calls: str = ""
    """An attribute that seems to hold a call which was not read."""

    reply: Reply | None = None
    """The provider's whole response, where the span holds it."""

    http: Http | None = None
    """Of a call that was seen at the wire, as is all below."""
    attempts: tuple[str, ...] = ()
    """The id of each attempt's span."""
    refers_to: tuple[str, ...] = ()
    """For each id in the request that this run was issued: the attempt that it was issued to."""
    enclosing_id: str = ""
    is_retry: bool | None = None
    is_pending: bool = False
    """Whether the response says that the work is not done yet."""
    is_dispatched: bool = False
    """Whether it was made by a framework that calls every tool itself, where an adapter sees it."""
    secrets: tuple[str, ...] = ()
    is_safe: bool = False
    """Whether the request only reads."""

    def note(self, name: str, value: Json) -> None:
        """Keep a fact of the span for strict comparison, as `facts.NAME`. No pin sees it."""
        if value not in (None, ""):
            self.facts = {name: value} | (self.facts or {})

    def note_prompt(self, name: Json, version: Json) -> None:
        """Of a prompt that is stored elsewhere. Exports spell a version as a number or as text."""
        self.note("prompt_name", name)
        self.note("prompt_version", version and str(version))

    @property
    def asks_for_tools(self) -> bool:
        return any(choice.parts_of(TOOL_CALL) for choice in self.output or ())

    @property
    def is_step(self) -> bool:
        return self.kind in STEP_KINDS
