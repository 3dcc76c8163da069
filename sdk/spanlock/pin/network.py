"""Everything but the providers, for a bundle that was recorded with the network."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import msgspec

from spanlock.assemble.wire import invites_a_retry
from spanlock.capture.http import new_id
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.network import (
    at_exchange,
    is_inside,
    request_change,
    request_digest,
    unrecorded,
)
from spanlock.comparison.values import Excerpt
from spanlock.dialects.http.bodies import body_of
from spanlock.dialects.http.reader import HttpReader, SentRequest
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.pin.initial_state import NO_KEY
from spanlock.pin.journal import Journal, running_inside
from spanlock.pin.keys import RecordedKeys
from spanlock.pin.model.timing import (
    FinishOrder,
    skip_next_sleep,
    stop_skipping,
    wait_to_be_given_up,
)
from spanlock.protocols import json_rpc
from spanlock.protocols.traffic import checks_for_updates, is_allowed, is_for_a_token
from spanlock.run.display import counted, step_text
from spanlock.run.http import Http, Reply, Request, json_body
from spanlock.run.rewriting import ContentLister
from spanlock.run.step import Step
from spanlock.wire.stub import Fault, StubResponse

_JSON = [("content-type", "application/json")]
_TOKEN = {"access_token": NO_KEY, "token_type": "Bearer", "expires_in": 3600}
_MOST_ALIKE = 16  # Of equal requests, only the next few may have run side by side.


class RecordedNetwork:
    def __init__(self, journal: Journal, answered_whole: Collection[int]) -> None:
        """The exchanges inside steps that are `answered_whole` will not be made."""
        self._journal = journal
        comparator = self._comparator = journal.comparator
        run, allow = comparator.expected, journal.plan.allow
        calls = [
            call
            for call in run.exchanges
            if call.http
            and call.is_on_network
            and not is_allowed(call.http.address, allow)
            and not is_inside(call, run, answered_whole)
        ]
        credentials = {(call.name, field) for call in calls for field in _http(call).credentials}
        self._reader = HttpReader(PromptCache(), credentials)
        self._optional = {
            request_digest(comparator, call): call for call in calls if _http(call).is_optional
        }
        self._recorded = [call for call in calls if not _http(call).is_optional]
        self._waiting: dict[str, dict[Step, None]] = defaultdict(dict)
        """By request: the exchanges that have a reply left to give, in their order."""
        for call in self._recorded:
            self._waiting[request_digest(comparator, call)][call] = None
        self._keys = RecordedKeys(comparator)
        self._given: Counter[Step] = Counter()
        self._order = FinishOrder(call for call in self._recorded if not call.is_partial)
        self._message_ids: dict[str, str] = {}
        """By the id that a JSON-RPC request was recorded with: the one that it has now."""

    def answer(self, request: Request) -> StubResponse:
        if request.to == "telemetry":
            if checks_for_updates(request):
                return StubResponse(404)
            return (
                StubResponse(405)
                if json_rpc.only_listens(request)
                else StubResponse(200, _JSON, [b"{}"])
            )
        stop_skipping()
        with self._journal.lock:
            sent = self._reader.read_request(request)
            sent.call.span_id = new_id(8)
            stub = self._answer(
                Step(kind="exchange", name=sent.call.name, http=sent.call.http), sent
            )
            stub.sent = sent
            return stub

    def left_half_done(self) -> list[Divergence]:
        """Where the agent gave up sooner than it did."""
        found = []
        for call, given in self._given.items():
            replies = _http(call).replies
            last = replies[given - 1]
            if given < len(replies) and (last.failed or invites_a_retry(last)):
                old, new = (
                    Excerpt(f"{step_text(call)}, {counted(n, 'time')}")
                    for n in (len(replies), given)
                )
                change = Change((call.name,), old, new)
                found.append(at_exchange(call, self._journal.run, "structure", change, "code"))
        return found

    def _answer(self, asked: Step, sent: SentRequest) -> StubResponse:
        if _http(asked).is_optional:
            call = self._optional.get(request_digest(self._comparator, asked))
            reply = _http(call).replies[-1] if call else None
            if reply and reply.body:
                return StubResponse.of(reply, [body_of(reply)])
            if is_for_a_token(sent.request):
                return StubResponse(200, _JSON, [msgspec.json.encode(_TOKEN)])
        equal = self._waiting.get(request_digest(self._comparator, asked))
        if not equal:
            asked = self._scrubbed(asked)
            equal = self._waiting.get(request_digest(self._comparator, asked)) or self._alike(asked)
        if equal:
            call = self._choose(equal, sent)
            if change := self._other_key(call, sent):
                change = replace(change, request=step_text(call))
                return self._miss(at_exchange(call, self._journal.run, "tool call", change, "code"))
            if self._journal.admits(call):
                return self._reply(call, equal, sent.request)
            change = Change((call.name,), Excerpt(step_text(call)), Excerpt("it is out of turn"))
            return self._miss(at_exchange(call, self._journal.run, "structure", change, "code"))
        waiting = sorted(
            (call for calls in self._waiting.values() for call in calls),
            key=lambda call: call.start,
        )
        return self._miss(unrecorded(self._comparator, waiting, self._recorded, asked))

    def _miss(self, found: Divergence) -> StubResponse:
        message = self._journal.miss(found)
        skip_next_sleep()
        return StubResponse(0, fault=partial(Fault, "broken", "", message))

    def _scrubbed(self, asked: Step) -> Step:
        scrubber = self._journal.scrubber
        scrubber.learn(ContentLister().new_in(asked))
        return scrubber.step(asked) if scrubber.has_work else asked

    def _alike(self, asked: Step) -> dict[Step, None] | None:
        """A digest misses a value that only the recording has scrubbed."""
        groups = filter(None, self._waiting.values())
        return next(
            (
                calls
                for calls in groups
                if not request_change(self._comparator, next(iter(calls)), asked)
            ),
            None,
        )

    def _choose(self, equal: dict[Step, None], sent: SentRequest) -> Step:
        """Equal requests are told apart by their keys, by the tool that makes them, and by turn."""
        if len(equal) == 1:
            return next(iter(equal))
        inside = running_inside.get()
        first = [*islice(equal, _MOST_ALIKE)]
        call = next((one for one in first if inside and one.parent == inside.index), first[0])
        if not self._other_key(call, sent):
            return call
        fitting = (one for one in _due(equal) if not self._other_key(one, sent))
        return next(fitting, call)

    def _other_key(self, call: Step, sent: SentRequest) -> Change | None:
        return self._keys.change(call, _http(call).replies[self._given[call]], sent)

    def _reply(self, call: Step, equal: dict[Step, None], request: Request) -> StubResponse:
        replies = _http(call).replies
        reply = replies[self._given[call]]
        self._given[call] += 1
        is_last = self._given[call] == len(replies)
        if is_last:
            del equal[call]
        if not is_last or (equal and invites_a_retry(reply)):
            skip_next_sleep()
        stub = self._playback(reply, request)
        # An error's body may have been left unread for a retry, which is then what is missed.
        is_left = reply.ending in ("abandoned", "cancelled") and (is_last or not reply.status)
        if is_left and stub.fault is None:
            wait_to_be_given_up(stub, call, self._journal)
        elif is_last and not call.is_partial:
            stub.must_wait = self._order.must_wait(call)
        return stub

    def _playback(self, reply: Reply, request: Request) -> StubResponse:
        body = body_of(reply)
        headers = dict(reply.headers.value) if reply.headers else {}
        is_stream = "event-stream" in headers.get("content-type", "")
        pieces = json_rpc.events_of(body) if is_stream else [body]
        if recorded_id := headers.get(json_rpc.ID):
            new = self._message_ids[recorded_id] = json_rpc.id_of(json_body(request)) or recorded_id
            pieces = [json_rpc.with_id(piece, new) for piece in pieces]
        stub = StubResponse.of(reply, pieces)
        if is_stream and json_rpc.carries_responses(body):
            self._message_ids.clear()
            stub.release, stub.must_wait = self._once_asked, lambda: True
            stub.fault = partial(Fault, "timeout")
        return stub

    def _once_asked(self, event: bytes) -> bytes | None:
        if not (recorded_id := json_rpc.response_id(event)):
            return event
        new = self._message_ids.pop(recorded_id, None)
        return None if new is None else json_rpc.with_id(event, new)


def _due(equal: Iterable[Step]) -> Iterator[Step]:
    """A write must wait for those that its thread or task made before it."""
    workers = set[int]()
    for call in equal:
        if not (_http(call).writes and _http(call).worker in workers):
            yield call
        workers.add(_http(call).worker)


def _http(call: Step) -> Http:
    assert call.http is not None
    return call.http
