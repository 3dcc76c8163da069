"""The pins of one replay."""

from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from spanlock.adapters.interception import decorated_names
from spanlock.adapters.table import will_be_intercepted
from spanlock.assemble.tool_names import offered_as
from spanlock.pin.connections import refusal
from spanlock.pin.journal import Journal
from spanlock.pin.model.composing import fault
from spanlock.pin.model.from_spans import ProviderFromSpans
from spanlock.pin.model.recorded import RecordedProvider
from spanlock.pin.network import RecordedNetwork
from spanlock.pin.notices import Refusal, not_intercepted
from spanlock.pin.tools.pins import ToolPins, UnansweredCallError
from spanlock.run.http import Request
from spanlock.run.notices import Notice
from spanlock.run.step import Step
from spanlock.wire.stub import StubResponse


class Controls:
    def __init__(self, journal: Journal, functions: Collection[str]) -> None:
        self.journal = journal
        self.tools = ToolPins(journal)
        whole = {step.index for step in self.tools.pinned}
        self._provider = (
            provider_for(journal, self._objection, whole) if journal.plan.model else None
        )
        self.network = RecordedNetwork(journal, whole) if journal.plan.network else None
        self._asked_for: dict[int | None, list[Step]] = {}
        recorded = {step.name for step in journal.run.steps if step.kind == "tool"}
        intercepted = {one for name in functions for one in offered_as(name, recorded)}
        for step in self.tools.pinned:
            if step.name not in intercepted:
                self._asked_for.setdefault(step.cause, []).append(step)

    def answer(self, request: Request, client: str) -> StubResponse | None:
        if request.to == "provider":
            stub = self._provider.answer(request, client) if self._provider else None
        else:
            stub = self.network.answer(request) if self.network else None
        if stub is not None:
            return stub
        address = urlsplit(request.url)
        port = address.port or (443 if address.scheme == "https" else 80)
        return fault(is_timeout=False) if self.refusal(address.hostname or "", port) else None

    def refusal(self, host: str, port: int) -> str | None:
        return refusal(self.journal, host, port)

    def unsupported(self, what: Notice) -> None:
        journal = self.journal
        if journal.answers_every_provider:
            raise UnansweredCallError(journal.refuse(Refusal.UNSUPPORTED(what)))
        if journal.plan.model:
            journal.went_live.add(str(what))

    def _objection(self, step: Step) -> Notice | None:
        """Handing over a request for a tool that nothing intercepts would run the real tool."""
        for tool in self._asked_for.get(step.index, ()):
            if tool.name not in decorated_names and not will_be_intercepted(tool):
                return not_intercepted(tool.name, "would run", self.journal.plan)
        return None


def provider_for(
    journal: Journal,
    objection: Callable[[Step], Notice | None] = lambda step: None,
    answered_whole: Collection[int] = (),
) -> RecordedProvider | ProviderFromSpans:
    if journal.run.manifest.wire:
        return RecordedProvider(journal, objection, answered_whole)
    return ProviderFromSpans(journal, objection)
