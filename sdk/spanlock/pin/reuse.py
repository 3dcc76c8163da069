"""Recording again while paying only for what changed: equal calls get their recorded answers."""

import dataclasses
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any, NoReturn
from urllib.parse import urlsplit

from msgspec import Struct, field, structs

from spanlock.adapters.interception import ToolCall
from spanlock.comparison.effects import is_read_only
from spanlock.comparison.options import Options
from spanlock.dialects.http.credentials import is_credential
from spanlock.pin.effect_order import EffectOrder
from spanlock.pin.initial_state import NO_KEY, is_a_stand_in
from spanlock.pin.journal import Journal, running_inside
from spanlock.pin.model import composing
from spanlock.pin.model.recorded import RecordedProvider
from spanlock.pin.model.timing import stop_skipping
from spanlock.pin.network import RecordedNetwork
from spanlock.pin.plan import Plan
from spanlock.pin.reusable import expiring_ids, is_reusable, tools_to_reuse, writes_in
from spanlock.pin.tools.pins import ToolPins, UnansweredCallError
from spanlock.run.http import Request
from spanlock.run.notices import Notice
from spanlock.run.objects import to_json
from spanlock.run.privacy.scrubbing import ScrubRules
from spanlock.run.privacy.secrets import PLACEHOLDER
from spanlock.run.run import Calls, Run, calls_of
from spanlock.run.step import Step, copy_with
from spanlock.wire.stub import StubResponse

_STARTS_AGAIN = "spanlock: this run is stopped, and the test starts again."
_IS_STOPPED = "spanlock: this request has no real credential, and is not sent."
_GIVES_ONE = re.compile(b"scrubbed_|" + NO_KEY.encode()).search
_running: ContextVar[str | None] = ContextVar("spanlock.running", default=None)


class Limits(Struct):
    """What earlier attempts found must not be reused."""

    expired: set[str] = field(default_factory=set)
    """Ids that the bundle's answers hold, and that a live call would have sent."""
    tools_live: bool = False


class Reused(Struct):
    """What came of one attempt."""

    limits: Limits
    must_restart: bool = False
    from_bundle: bool = False
    """Whether anything in the run is as old as the bundle."""
    calls: list[int] = []
    """The tokens of each model call that was answered without its provider."""
    denied: int = 0
    tools: list[str] = []
    """The name of each call that did not really run."""
    left_over_for: str = ""
    """A host that was about to get a credential from an earlier replay."""


class _MustRunError(Exception):
    def __init__(self, step: Step | None) -> None:
        self.step = step
        """The recorded call that it repeats."""


class _InOrder(Journal):
    order: EffectOrder

    def admits(self, step: Step) -> bool:
        return self.order.takes(step)


class Reuse:
    """Stands where a replay's pins do. What it cannot answer goes on to the real thing."""

    def __init__(
        self,
        bundle: Run | None,
        paid: Sequence[Run],
        limits: Limits,
        plan: Plan,
        options: Options,
        rules: ScrubRules,
    ) -> None:
        """`paid` has the runs of earlier attempts, whose answers are new."""
        self.reused = Reused(Limits({*limits.expired}, limits.tools_live))
        self._plan, self._options, self._bundle = plan, options, bundle
        self.frozen_at = bundle.recorded_at if bundle and bundle.manifest.frozen else None
        self._lock = RLock()
        self._has_skipped_effect = self._has_run_effect = self._has_given_placeholders = False
        self._old_ids = {id for call in _calls(bundle) for id in expiring_ids(call)}

        sources = [run for run in (*reversed(paid), bundle) if run and run.manifest.wire]
        journals = [
            Journal(_answers(run, limits), Plan(model=True), options, rules) for run in sources
        ]
        self._providers = [
            (one, RecordedProvider(one, lambda step: None, exactly=True)) for one in journals
        ]
        self._order: EffectOrder | None = None
        self._network: tuple[Journal, RecordedNetwork] | None = None
        self._tools: ToolPins | None = None
        if bundle is None or bundle.manifest.content != "full" or limits.tools_live:
            return

        def pinned_by(plan: Plan) -> list[Step]:
            untimed = dataclasses.replace(plan, finish_order=None)
            return ToolPins(Journal(bundle, untimed, options, rules)).pinned

        tools = pinned_by(plan)
        if not plan.network:  # Under it, what a running tool does is in its requests.
            tools += [step for step in pinned_by(Plan(all_tools=True)) if step.evidence == "span"]
        effects = [step for step in tools if self._is_effect(step.name)]
        order = self._order = EffectOrder(bundle, effects + writes_in(bundle, plan))

        def journal(plan: Plan) -> Journal:
            made = _InOrder(bundle, plan, options, rules)
            made.order = order
            return made

        if plan.network and bundle.manifest.network:
            its = journal(Plan(network=True, allow=plan.allow))
            self._network = its, RecordedNetwork(its, ())
        self._tools = ToolPins(journal(Plan(tool_names=tools_to_reuse(bundle, plan))))

    def answer(self, request: Request, client: str) -> StubResponse | None:
        with self._lock:
            stub = None
            if not self.reused.must_restart:
                answer = self._from_provider if request.to == "provider" else self._from_network
                stub = answer(request, client)
            if stub is None and self.reused.must_restart:
                self.reused.denied += request.to == "provider"
                return composing.error(400, _STARTS_AGAIN)
            return stub

    def refusal(self, host: str, port: int) -> None:
        """A recording refuses no connection."""

    def unsupported(self, what: Notice) -> None:
        """It goes live, as in any recording."""

    def call(self, call: ToolCall, run: Callable[[], Any]) -> Any:
        if pins := self._pins_for(call):
            with self._from_bundle(call):
                return pins.call(call, _must_run)
        with self._really(call):
            return run()

    async def call_async(self, call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any:
        if pins := self._pins_for(call):
            with self._from_bundle(call):
                return await pins.call_async(call, _must_run)
        with self._really(call):
            return await run()

    def _from_provider(self, request: Request, client: str) -> StubResponse | None:
        if self._order:
            self._order.note_a_turn()
        for journal, provider in self._providers:
            misses, served = len(journal.misses), {*journal.served}
            stub = provider.answer(request, client)
            if len(journal.misses) == misses:
                self.reused.from_bundle |= self._bundle is not None and (
                    journal.run.manifest is self._bundle.manifest
                )
                steps = (journal.run.steps[index] for index in journal.served - served)
                self.reused.calls += [tokens_of(step) for step in steps]
                # A recorded cookie is a placeholder, which the client would send on.
                stub.headers = [one for one in stub.headers if one[0] != "set-cookie"]
                return stub
        if self._has_given_placeholders and _has_placeholder(request):
            self.reused.must_restart = self.reused.limits.tools_live = True
        words = set(re.findall(r"[\w-]+", _text_of(request)))
        if expired := (words & self._old_ids) - self.reused.limits.expired:
            self.reused.must_restart = self.reused.from_bundle
            self.reused.limits.expired |= _with_earlier_links(expired, self._bundle)
        return None

    def _from_network(self, request: Request, client: str) -> StubResponse | None:
        if request.to == "telemetry":
            return None
        if self._network is None:
            if not _has_a_false_credential(request):
                return None
            self.reused.left_over_for = urlsplit(request.url).hostname or request.url
            return composing.error(400, _IS_STOPPED)
        journal, network = self._network
        writes, misses = request.method not in ("GET", "HEAD"), len(journal.misses)
        if not self._has_run_effect:
            stub = network.answer(request)
            if len(journal.misses) == misses:
                self.reused.from_bundle = True
                self._has_skipped_effect |= writes
                self._has_given_placeholders |= any(map(_GIVES_ONE, stub.pieces))
                return stub
            stop_skipping()
        was_given = self.reused.from_bundle and PLACEHOLDER.search(_text_of(request))
        self._going_live(
            is_effect=writes, has_placeholder=bool(was_given) or _has_a_false_credential(request)
        )
        return None

    def _pins_for(self, call: ToolCall) -> ToolPins | None:
        """Once an effect has really run, no recorded result can be trusted."""
        is_open = not (self._has_run_effect or self.reused.must_restart)
        return self._tools if is_open and _running.get() != call.name else None

    @contextmanager
    def _from_bundle(self, call: ToolCall) -> Iterator[None]:
        """Swallows a miss, so that the caller goes on to run the tool."""
        was_answered = True
        try:
            yield
        except UnansweredCallError:
            was_answered = False
        except _MustRunError as error:
            was_answered = False
            if not (self._plan.network or call.turned_down) and self._is_effect(call.name):
                is_as_recorded = error.step and self._order and self._order.takes(error.step)
                self._has_run_effect |= not is_as_recorded
        finally:  # A recorded failure is an answer too.
            if was_answered:
                self.reused.tools.append(call.name)
                self.reused.from_bundle = True
                self._has_skipped_effect |= self._is_effect(call.name)

    @contextmanager
    def _really(self, call: ToolCall) -> Iterator[None]:
        if self._plan.pins_tool(call.name) and not call.turned_down:
            was_given = self._has_given_placeholders and PLACEHOLDER.search(str(to_json(call.args)))
            self._going_live(is_effect=self._is_effect(call.name), has_placeholder=bool(was_given))
        if self.reused.must_restart:
            self.reused.tools.append(call.name)
            raise UnansweredCallError(_STARTS_AGAIN)
        token = _running.set(call.name)
        try:
            yield
        finally:
            _running.reset(token)

    def _going_live(self, *, is_effect: bool, has_placeholder: bool) -> None:
        """The real thing never saw an effect that was skipped, so its answer would be wrong."""
        if self._has_skipped_effect or has_placeholder:
            self.reused.must_restart = self.reused.limits.tools_live = True
        self._has_run_effect |= is_effect

    def _is_effect(self, tool: str) -> bool:
        runs = [self._bundle] if self._bundle else []
        return not is_read_only(tool, self._options, *runs)


def tokens_of(call: Step) -> int:
    usage = call.usage
    return (usage.input_tokens or 0) + (usage.output_tokens or 0) if usage else 0


def _must_run() -> NoReturn:
    raise _MustRunError(running_inside.get())


def _calls(run: Run | None) -> list[Step]:
    return [call for call in calls_of(run) if not call.is_on_network] if run else []


def _answers(run: Run, limits: Limits) -> Run:
    """The run with only those replies that may be given again, and without failed attempts."""
    expired = {*limits.expired}
    kept: dict[int, Step] = {}
    for call in sorted(_calls(run), key=lambda call: call.start, reverse=True):
        if call.http and is_reusable(call) and expired.isdisjoint(expiring_ids(call)):
            kept[call.index] = copy_with(
                call, http=structs.replace(call.http, replies=call.http.replies[-1:])
            )
    calls = [kept.get(call.index) or copy_with(call, http=None) for call in calls_of(run)]
    return dataclasses.replace(run, calls=Calls(calls[: len(run.steps)], calls[len(run.steps) :]))


def _with_earlier_links(expired: set[str], run: Run | None) -> set[str]:
    """A call that must be made again needs the ids in its own request to be fresh as well."""
    needed: set[int] = set()
    for call in sorted(_calls(run), key=lambda call: call.start, reverse=True):
        if call.http and (call.index in needed or expired & expiring_ids(call)):
            expired = expired | expiring_ids(call)
            needed.update(call.http.refers_to)
    return expired


def _has_placeholder(request: Request) -> bool:
    return bool(PLACEHOLDER.search(_text_of(request))) or _has_a_false_credential(request)


def _has_a_false_credential(request: Request) -> bool:
    """Only a replay gives these, and a client may keep one long after."""
    values = (value for name, value in request.headers.items() if is_credential(name))
    return any(PLACEHOLDER.search(value) or is_a_stand_in(value) for value in values)


def _text_of(request: Request) -> str:
    body = (request.body or b"").decode(errors="replace")
    return " ".join([request.url, *request.headers.values(), body])
