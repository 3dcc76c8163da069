"""What the open blocks see of HTTP clients and of frameworks' tools. No exporter gets any of it."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace
from opentelemetry import context

from spanlock.adapters.interception import ToolCall, ToolObserver, find_interceptors_with
from spanlock.adapters.table import apply_adapters, is_dispatching
from spanlock.assemble.same_call import same_name
from spanlock.assemble.seen_tools import SeenTool
from spanlock.capture.blocks import (
    Block,
    blocks_here,
    current_block,
    current_tool,
    enclosing_id,
    has_block_context,
    note_inside,
    open_blocks,
    watch_spans_and_pools,
)
from spanlock.capture.emitting import name_of
from spanlock.capture.http import (
    Attempt,
    Provider,
    current_ids,
    is_a_providers_call,
    may_be_to_a_provider,
    new_id,
)
from spanlock.capture.workers import note_a_tool
from spanlock.dialects.call import Call
from spanlock.dialects.http.bodies import with_texts
from spanlock.dialects.http.credentials import path_of
from spanlock.dialects.shapes.leaves import without_volatile
from spanlock.patches import Patches, SharedPatches
from spanlock.protocols import json_rpc
from spanlock.protocols.traffic import LOOKUP, address_of, is_allowed, is_for_a_token, is_telemetry
from spanlock.run.canonical import Json
from spanlock.run.content import content_of
from spanlock.run.http import INSTRUMENTOR, Request
from spanlock.run.notices import Notice, Unseen
from spanlock.run.objects import to_json
from spanlock.run.step import APPROVAL, PAUSE
from spanlock.run.values.reading import read_value
from spanlock.wire.table import watch_clients
from spanlock.wire.tap import Tap, held_call


class _WireObserver:
    """Gives each call to the blocks that it was made in."""

    def wants(self, method: str, url: str, headers: Mapping[str, str], *, is_local: bool) -> bool:
        if not is_local and any(block.network for block in open_blocks):
            return True
        if not is_local and held_call() and self.answers():
            return True
        return bool(open_blocks) and may_be_to_a_provider(method, url, headers, is_local=is_local)

    def tap(self, request: Request, client: str, *, only_providers: bool = False) -> Tap | None:
        if is_a_providers_call(request):
            return _tap(request, client, blocks_here(), open_blocks)
        if (call := held_call()) and is_for_a_token(request):
            call.token_urls.add(request.url)
        address = address_of(request.url)
        watching = [
            one for one in open_blocks if one.network and not is_allowed(address, one.allow)
        ]
        if only_providers or not watching:
            return None
        chain = tuple(block for block in blocks_here() if block in watching)
        is_exporting = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)
        if not (is_telemetry(request) or json_rpc.only_listens(request)):
            if is_exporting and not has_block_context():
                return None
            secrets = chain[0].key_variables.secrets() if chain else {}
            return _tap(replace(request, to="network", secrets=secrets), client, chain, watching)
        provider = None if is_exporting else _provider(chain)
        stub = provider and provider.answer(replace(request, to="telemetry"), client)
        return Tap(stub, lambda tap: None) if stub else None

    def is_for_a_provider(self, request: Request) -> bool:
        return is_a_providers_call(request)

    def tap_provider(self, request: Request, client: str) -> Tap | None:
        if is_for_a_token(request) or is_telemetry(request):
            return self.tap(request, client)
        return _tap(request, client, blocks_here(), open_blocks)

    def sees_attempts(self) -> bool:
        return all(block.sees_attempts for block in blocks_here())

    def tap_lookup(self, request: Request) -> Tap | None:
        host = _host_of(request)
        chain = tuple(
            block
            for block in blocks_here()
            if block.network
            and not is_allowed(f"{host}:", block.allow)
            and all(one.tap.status or _host_of(one.request) != host for one in [*block.in_flight])
        )
        is_exporting = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)
        return _tap(request, "socket", chain, []) if chain and not is_exporting else None

    def answers(self) -> bool:
        return _provider(blocks_here()) is not None

    def refusal(self, host: str, port: int) -> str | None:
        provider = _provider(blocks_here())
        return provider.refusal(host, port) if provider else None

    def unsupported(self, what: Notice) -> None:
        chain = blocks_here()
        for block in chain:
            block.not_captured.add(what)
        if provider := _provider(chain):
            provider.unsupported(what)


def _host_of(request: Request) -> str:
    return address_of(request.url).rpartition(":")[0]


def _tap(
    request: Request, client: str, chain: tuple[Block, ...], others: list[Block]
) -> Tap | None:
    """`others` may have made a request that is in no block."""
    if not chain:
        for block in others:
            if not has_block_context() and current_block() is None:
                block.unclaimed_requests.append(path_of(request.url))
            elif not blocks_here():
                block.not_captured.add(Unseen.LEFTOVER_WORK())
        return None

    def emit(attempt: Attempt) -> None:
        for block in chain:
            block.take_attempt(attempt, is_frozen=any(one.keeps_own_time for one in chain))

    provider = None if request.method == LOOKUP else _provider(chain)  # See pin/connections.py.
    stub = provider.answer(request, client) if provider else None
    attempt = Attempt(request, stub, emit, enclosing_id())
    attempt.is_dispatched = request.to == "provider" and is_dispatching()
    note_inside(attempt.span_id)
    for block in chain:
        block.adopt_attempt(attempt)
        block.key_variables.note(request, attempt.sent)
    return attempt.tap


def _provider(chain: tuple[Block, ...]) -> Provider | None:
    return next((block.provider for block in chain if block.provider), None)


class _ToolObserver:
    """Notes a framework's call of a tool, around whatever pins the block has."""

    def __init__(self, chain: tuple[Block, ...]) -> None:
        self._chain = chain
        self._pins = next((block.interceptor for block in chain if block.interceptor), None)

    def call(self, call: ToolCall, run: Callable[[], Any]) -> Any:
        with self._noted(call) as note_result:
            pins = None if call.is_only_seen else self._pins
            return note_result(pins.call(call, run) if pins else run())

    async def call_async(self, call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any:
        with self._noted(call) as note_result:
            pins = None if call.is_only_seen else self._pins
            return note_result(await (pins.call_async(call, run) if pins else run()))

    @contextmanager
    def status_of(self, name: str, call_id: str) -> Iterator[Call]:
        seen = self._begun(ToolCall(name, {}, call_id))._replace(is_status_only=True)
        token = current_tool.set(seen)
        try:
            yield seen.call
        finally:
            current_tool.reset(token)
            for inner in seen.inner_ids:
                note_inside(inner)
            self._give(seen)

    def pause(self, questions: Sequence[object], *, stops_the_tool: bool) -> None:
        if not (stops_the_tool and current_tool.get()):
            seen = self._begun(ToolCall(APPROVAL, {}))
            seen.call.kind, seen.call.operation = "custom", PAUSE
            seen.call.unread = _asked(questions)
            self._give(seen)

    @contextmanager
    def _noted(self, call: ToolCall) -> Iterator[Callable[[Any], Any]]:
        outer = current_tool.get()
        if outer and call.relayed and same_name(outer.call.name, call.name):
            yield lambda result: result  # The same call, at a second layer.
            return
        seen = self._begun(call)
        seen.call.gives_answer, seen.call.was_resumed = call.gives_answer, call.has_waited

        def note(shown: object, outcome: object) -> None:
            seen.call.seen = (seen.call.seen[0], content_of(to_json(shown)))
            seen.call.result = seen.call.seen[1] if call.keeps_result else None
            seen.call.obstacle = call.obstacle(outcome)
            if changes := call.state_changes():
                seen.call.unread = {"response": {"state": changes}}
            seen.call.unread = _asked(call.questions(outcome)) or seen.call.unread

        def note_result(result: Any) -> Any:
            note(call.plain(result), result)
            return result

        note_a_tool()
        token = current_tool.set(seen)
        try:
            yield note_result
        except BaseException as error:
            seen.call.error = name_of(error)
            note(error, error)
            raise
        finally:
            current_tool.reset(token)
            self._give(seen)

    def _begun(self, call: ToolCall) -> SeenTool:
        trace_id, parent_id = current_ids()
        seen = Call(
            trace_id=trace_id, span_id=new_id(8), parent_id=parent_id, enclosing_id=enclosing_id(),
            start=self._now(), end=0, instrumentor=INSTRUMENTOR, span_name="", kind="tool",
            name=call.name, call_id=call.id, seen=(content_of(to_json(call.args)), None),
            relayed=call.relayed,
        )  # fmt: skip
        note_inside(seen.span_id)
        return SeenTool(seen, [])

    def _give(self, seen: SeenTool) -> None:
        seen.call.end = max(seen.call.start, self._now())
        for block in self._chain:
            if block.is_open:
                block.feed.intake.seen_tools.append(seen)

    def _now(self) -> int:
        frozen = next((block for block in self._chain if block.keeps_own_time), None)
        return time.perf_counter_ns() + frozen.feed.clock_offset if frozen else time.time_ns()


def _asked(questions: Sequence[object]) -> dict[str, dict[str, Json]] | None:
    """What a person was shown. Its ids and times are new in each run."""
    shown = [with_texts(read_value(question).data, without_volatile) for question in questions]
    return {APPROVAL: {"asks": shown}} if shown else None


def _tool_observer() -> ToolObserver | None:
    return _ToolObserver(chain) if (chain := blocks_here()) else None


def _apply(patches: Patches) -> None:
    watch_spans_and_pools(patches)
    watch_clients(patches, _WireObserver())
    find_interceptors_with(patches, _tool_observer)
    apply_adapters(patches)


OBSERVERS = SharedPatches(_apply)
