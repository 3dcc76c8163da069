"""The providers, for a bundle that was recorded at the wire. They give back what was received."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace

from msgspec import structs

from spanlock.assemble.build import model_call_of
from spanlock.assemble.wire import invites_a_retry
from spanlock.capture.http import new_id
from spanlock.dialects.http.bodies import body_of
from spanlock.dialects.http.reader import HttpReader, SentRequest
from spanlock.dialects.shapes.messages import requests_before
from spanlock.dialects.shapes.prompts import PromptCache
from spanlock.pin.journal import Journal
from spanlock.pin.model import composing
from spanlock.pin.model.matching import CallMatcher
from spanlock.pin.model.timing import (
    FinishOrder,
    skip_next_sleep,
    stop_skipping,
    wait_to_be_given_up,
)
from spanlock.pin.plan import Override
from spanlock.protocols.protocol import UNKNOWN_SHAPE
from spanlock.protocols.services import is_retry
from spanlock.protocols.streams import read_events
from spanlock.run.canonical import parse_json
from spanlock.run.display import step_text
from spanlock.run.http import Reply, Request, Response
from spanlock.run.notices import Notice
from spanlock.run.privacy.restoring import Restorer
from spanlock.run.rewriting import ContentLister
from spanlock.run.run import position_of
from spanlock.run.step import Step, prompt_of
from spanlock.wire.stub import StubResponse

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)|(?<=\}\n)(?=\{)")


class RecordedProvider:
    def __init__(
        self,
        journal: Journal,
        objection: Callable[[Step], Notice | None],
        answered_whole: Collection[int] = (),
        *,
        exactly: bool = False,
    ) -> None:
        """`objection` says why a step's answer must not be handed to the agent.

        The calls inside steps that are `answered_whole` will not be made. Where no verdict
        follows, a request must equal a recorded one `exactly`: in its API and in what it continues.
        """
        self._exactly = exactly
        self._journal = journal
        self._objection = objection
        self._reader = HttpReader(PromptCache())
        self._contents = ContentLister()
        self._matcher = CallMatcher(journal)
        self._restorer = Restorer(journal.run.manifest.scheme, journal.scrubber)
        self._order = FinishOrder(
            call
            for call in self._matcher.waiting
            if call.parent not in answered_whole and not _was_given_up(call, _replies(call)[-1])
        )
        self._follows_ids = any(
            call.kind == "exchange"
            or (call.http and call.http.refers_to)
            or _has_loose_results(call)
            for call in self._matcher.waiting
        )
        """Whether a request may need what an earlier reply said. Most resend it instead."""
        self._issuers: dict[str, int] = {}
        """By the id of an attempt: the recorded call that answered it."""
        self._given: Counter[int] = Counter()
        """By call: how many of its replies."""
        self._unsettled: dict[Hashable, Step] = {}
        """By request: a call whose last reply was a failure or was pending."""

    def answer(self, request: Request, client: str) -> StubResponse:
        stop_skipping()
        with self._journal.lock:
            sent = self._reader.read_request(request)
            sent.call.span_id = new_id(8)
            asked = self._comparable(sent)
            call = self._choose(asked, request)
            if isinstance(call, str):
                return composing.error(400, call)
            if not self._journal.plan.is_offline:  # Pinned results hold placeholders too.
                self._restorer.note(prompt_of(call), sent.call.prompt)
            stub, is_pending = self._reply(call, sent), False
            stub.sent = sent
            if self._follows_ids:
                self._issuers[sent.call.span_id] = call.index
                response = Response(stub.status, [*stub.headers], b"".join(stub.pieces))
                self._reader.read_response(answered := sent.copy(), response, sent.call.span_id)
                is_pending = answered.call.is_pending
            if call not in self._matcher.waiting and (call.error or is_pending):
                self._unsettled[self._matcher.key(asked)] = call
            return stub

    def _comparable(self, sent: SentRequest) -> Step:
        """The request as a step, scrubbed and sealed as the bundle was."""
        call, scrubber = sent.call, self._journal.scrubber
        assert call.http is not None and call.kind in ("model", "embedding", "exchange")
        http = structs.replace(
            call.http, refers_to=tuple([self._issuers[one] for one in call.refers_to])
        )
        step = Step(
            kind=call.kind,
            name=call.name,
            executed=call.args,
            model_call=model_call_of(call),
            http=http,
        )
        if self._matcher.keyed(step):  # The bundle has it as it is, so it holds no secret.
            return step
        scrubber.learn(self._contents.new_in(step))
        return self._journal.comparator.sealed(scrubber.step(step) if scrubber.has_work else step)

    def _choose(self, asked: Step, request: Request) -> Step | str:
        """The recorded call, or why there is none."""
        journal, matcher = self._journal, self._matcher
        equal = matcher.equal(asked)
        if self._exactly:
            equal = [call for call in equal if _setting(call) == _setting(asked)]
            if not equal:
                return journal.miss_as_extra(step_text(asked))
        begun = [call for call in equal if self._given[call.index]]
        fresh = [call for call in equal if not self._given[call.index]]
        again = self._unsettled.get(matcher.key(asked)) if self._unsettled else None
        if again and not begun and (is_retry(request.headers) or not equal):
            return again  # The client goes on for longer than it did.
        is_first = is_retry(request.headers) is False and request.method != "GET"
        if fitting := (fresh or begun) if is_first else (begun or fresh):
            return matcher.best(fitting, asked)
        if not (alike := matcher.alike(asked)):
            return journal.miss_as_extra(step_text(asked))
        call = matcher.best(alike, asked)
        position = position_of(call, journal.run)
        if not journal.plan.pin_prompts or journal.first_override is not None:
            journal.loosely_served.add(position)
            return call
        found = matcher.difference(call, asked)
        assert found is not None
        level = "prompt" if call.kind == "exchange" else found.level
        return journal.miss(replace(found, step=position, level=level))

    def _reply(self, call: Step, sent: SentRequest) -> StubResponse:
        journal, replies = self._journal, _replies(call)
        override = journal.override_for(call) if call.kind == "model" else None
        if override and override.fails:
            skip_next_sleep()
            return composing.overridden_failure(override)
        if override is None and (objection := self._objection(call)):
            return composing.error(400, journal.refuse(objection))
        number = len(replies) - 1 if override else min(self._given[call.index], len(replies) - 1)
        self._given[call.index] = number + 1
        if call.kind != "exchange":
            journal.served.add(call.index)
        is_last = number == len(replies) - 1
        if not is_last or (invites_a_retry(replies[number]) and self._matcher.is_repeated(call)):
            skip_next_sleep()
        reply = self._restorer.restored(replies[number])
        stub = self._composed(call, reply, sent, override) or self._as_received(call, reply)
        if is_last:
            self._matcher.waiting.pop(call, None)
        if is_last and not _was_given_up(call, replies[number]):
            stub.must_wait = self._order.must_wait(call)
        return stub

    def _composed(
        self, call: Step, reply: Reply, sent: SentRequest, override: Override | None
    ) -> StubResponse | None:
        """None where the request can take the reply as it was received."""
        route, http = sent.route, call.http
        assert http is not None and sent.call.http is not None
        if route is None or call.kind != "model":
            return None
        is_answer = call.model_call and call.model_call.output and reply.body and not reply.failed
        if override or (is_answer and route.protocol.name != http.protocol):
            answer = composing.answer_for(call, sent.call.name, override)
            return composing.as_asked(route, route.protocol.write(answer, sent.body), sent.body)
        if not is_answer or http.is_stream == sent.call.http.is_stream or reply.body is None:
            return None
        try:
            text = reply.body.value
            whole = (
                route.protocol.whole_of(read_events(text)) if http.is_stream else parse_json(text)
            )
            return composing.as_asked(route, whole, sent.body)
        except UNKNOWN_SHAPE:
            return None

    def _as_received(self, call: Step, reply: Reply) -> StubResponse:
        body = body_of(reply)
        is_stream = call.http and call.http.is_stream and reply.encoding == "text"
        stub = StubResponse.of(reply, _EVENT_END.split(body) if is_stream else [body])
        if _was_given_up(call, reply):
            wait_to_be_given_up(stub, call, self._journal)
        return stub


def _replies(call: Step) -> tuple[Reply, ...]:
    assert call.http is not None
    return call.http.replies


def _setting(call: Step) -> object:
    return call.http and (call.http.protocol, call.http.refers_to)


def _has_loose_results(call: Step) -> bool:
    """Their calls are in a history that the provider keeps."""
    prompt = prompt_of(call)
    return prompt is not None and call.cause is not None and not requests_before(prompt)


def _was_given_up(call: Step, reply: Reply) -> bool:
    return reply.ending in ("abandoned", "cancelled") and (call.is_partial or not reply.status)
