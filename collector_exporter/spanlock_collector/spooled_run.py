"""Traces out of the spool, as a run that may still be unfinished."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timezone
from functools import cached_property
from typing import NamedTuple

import msgspec
import xxhash
from msgspec.structs import replace

from spanlock.assemble.build import build_run
from spanlock.assemble.intake import Intake
from spanlock.dialects.call import Call
from spanlock.dialects.reader import read_span
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.dialects.table import guessed_instrumentor
from spanlock.formats.sources import attribute_values
from spanlock.run.display import shortened
from spanlock.run.manifest import unseen_steps
from spanlock.run.message import TOOL_RESULT
from spanlock.run.notices import Cause
from spanlock.run.privacy.secrets import without_credentials
from spanlock.run.run import Run, first_prompt
from spanlock.run.span import Attributes, Log, Span
from spanlock_collector.config import CLOCK_ERROR
from spanlock_collector.spool.fragments import Fragment, items_of
from spanlock_collector.spool.traces import WaitingTrace, WaitingTraces

CASE = "spanlock.case"
_BAD_ID = unseen_steps(Cause.REJECTED_SPAN())


class Completeness(NamedTuple):
    """That a run may go on."""

    lacks_a_parent: bool
    awaits_a_tool: bool
    is_bare: bool
    """Steps with no span around them may be part of a run in another trace."""
    end: int


class SpooledRun:
    def __init__(
        self,
        spool: WaitingTraces,
        traces: Sequence[WaitingTrace],
        keys: Collection[str],
        seen: Collection[bytes] = (),
    ) -> None:
        """`keys` are the attributes to note. `seen` has the ids that were written already."""
        self.traces = traces
        self.seen: dict[str, set[bytes]] = {trace.id: set(seen) for trace in traces}
        self.duplicates = 0
        self.has_logs = False
        self.attributes: set[tuple[str, str]] = set()
        self._keys = (CASE, *keys)
        self.resource: Attributes = {}
        self._remote_parents: dict[str, bool | None] = {}
        self._intake = Intake(logs_come_first=True)
        for trace in traces:
            for _, fragment in spool.fragments(trace):
                for item in items_of(fragment):
                    self._add(item)
        self.calls = self._intake.calls()

    @cached_property
    def run(self) -> Run:
        return build_run(self._intake, "collector", self.calls)

    @property
    def has_steps(self) -> bool:
        return any(call.is_step for call in self.calls)

    @property
    def case(self) -> str | None:
        name = min((value for key, value in self.attributes if key == CASE), default=None)
        return name and shortened(without_credentials(name), 300)

    @property
    def could_change_a_run(self) -> bool:
        return bool(self.has_logs or self._intake.gaps) or any(map(_matters, self.calls))

    @property
    def last_active(self) -> datetime:
        """Its end, or its arrival if the sender's clock might be that far behind."""
        end, received = self.completeness.end / 1e9, max(trace.received for trace in self.traces)
        moment = max(end, min(received, end + CLOCK_ERROR.total_seconds())) if end else received
        return datetime.fromtimestamp(moment, timezone.utc)

    def open_request(self) -> str | None:
        """The id of a tool call that a later trace may answer."""
        steps = reversed(self.run.steps)
        return next((step.call_id for step in steps if step.evidence == "requested"), None) or None

    def answered_requests(self) -> Iterator[str]:
        """The ids of the tool calls, made before the run began, that its first prompt answers."""
        prompt = first_prompt(self.run)
        for link in prompt.backwards() if prompt else ():
            if link.message.role == "assistant":
                break
            yield from (part.id for part in link.message.parts_of(TOOL_RESULT) if part.id)

    @cached_property
    def completeness(self) -> Completeness:
        return Completeness(
            self._lacks_a_parent(),
            self.has_steps and any(step.evidence == "requested" for step in self.run.steps),
            bool(self.calls) and all(call.is_step for call in self.calls),
            max([call.end for call in self.calls], default=0),
        )

    def _lacks_a_parent(self) -> bool:
        """A span is sent when it ends, so a missing parent is still running, or is lost."""
        known = {call.span_id for call in self.calls}
        orphans = [call for call in self.calls if call.parent_id and call.parent_id not in known]
        flags = [self._remote_parents.get(call.span_id) for call in orphans]
        if flags == [None] and not orphans[0].is_step and self.has_steps:
            return False  # One whole branch, as a service makes when it is called by another.
        return not all(flags) or not self.calls

    def _add(self, item: Span | Log) -> None:
        if not item.span_id:
            if isinstance(item, Span) and read_span(item, PromptCache()).is_step:
                self._intake.gaps = [_BAD_ID]
            return
        identity, seen = _identity(item), self.seen[item.trace_id]
        if identity in seen:
            self.duplicates += 1
            return
        seen.add(identity)
        self._intake.add(item)
        if isinstance(item, Log):
            self.has_logs = True
            return
        self.resource = self.resource or item.resource
        self._remote_parents[item.span_id] = item.remote_parent
        for key in self._keys:
            if key in item.attributes or key in item.resource:
                self.attributes.update(attribute_values(item, [key]))


def bears_on_a_verdict(fragment: Fragment) -> bool:
    """False for spans that are no part of an agent, such as a mailer's queries."""
    cache = PromptCache()
    for span in fragment.spans:
        named = replace(span, instrumentor=span.instrumentor or guessed_instrumentor(span))
        if any(attribute_values(span, [CASE])) or _matters(read_span(named, cache)):
            return True
    return bool(fragment.logs)


def _matters(call: Call) -> bool:
    return call.kind not in (None, "plain") or bool(call.flaw)


def _identity(item: Span | Log) -> bytes:
    """Eight bytes. A log has no id, so its content stands for one."""
    if isinstance(item, Span):
        return bytes.fromhex(item.span_id)
    return xxhash.xxh3_64_digest(msgspec.json.encode(item, order="sorted"))
