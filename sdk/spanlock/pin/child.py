"""A pinned model on loopback, for an agent in any language."""

from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import IO

from spanlock.bundle.privacy import load_privacy
from spanlock.capture.child import ChildRun, run_child
from spanlock.capture.proxy import upstreams
from spanlock.comparison.options import Options
from spanlock.errors import SpanlockError
from spanlock.pin.controls import provider_for
from spanlock.pin.initial_state import stand_ins
from spanlock.pin.journal import Journal
from spanlock.pin.judging import judge
from spanlock.pin.notices import Refusal
from spanlock.pin.plan import Plan
from spanlock.pin.preflight import preflight
from spanlock.pin.result import ControlledReplay
from spanlock.run.http import Request
from spanlock.run.notices import Notice
from spanlock.run.run import Run
from spanlock.wire.stub import StubResponse


def replay_child(
    expected: Run,
    command: Sequence[str],
    plan: Plan,
    options: Options,
    record_again: str,
    *,
    output: IO[str] | None = None,
) -> tuple[ControlledReplay, ChildRun]:
    journal = Journal(preflight(plan, expected, record_again), plan, options, load_privacy().rules)
    addresses, keys = upstreams.for_replay(expected.manifest)
    child = run_child(command, stand_ins(keys), addresses, _Provider(journal), output=output)
    return judge(journal, (), child.run, options, record_again), child


class _Provider:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._provider = provider_for(journal)

    def answer(self, request: Request, client: str) -> StubResponse:
        stub = self._provider.answer(request, client)
        assert stub is not None
        if not stub.status and not self._journal.run.manifest.wire:
            return StubResponse(HTTPStatus.GATEWAY_TIMEOUT)
        if stub.status < HTTPStatus.BAD_REQUEST:
            return stub
        # Another process's sleep cannot be skipped, but its client can be told not to wait.
        kept = [header for header in stub.headers if not header[0].startswith("retry-after")]
        return replace(stub, headers=[*kept, ("retry-after-ms", "1")])

    def refusal(self, host: str, port: int) -> None:
        """A child's other connections cannot be seen."""

    def unsupported(self, what: Notice) -> None:
        raise SpanlockError(self._journal.refuse(Refusal.UNSUPPORTED(what)))
