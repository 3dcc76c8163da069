"""The one walk over a run's content. A field that it reaches is scrubbed, masked and sealed."""

from collections.abc import Mapping
from operator import attrgetter

from msgspec.structs import astuple, replace

from spanlock.run.content import Content
from spanlock.run.expectation import Expectation
from spanlock.run.http import Http, Reply
from spanlock.run.message import Message, Prompt
from spanlock.run.places import (
    ANSWER,
    IN_ANSWER,
    IN_OUTPUT,
    IN_PROMPT,
    IN_TOOLS,
    PARAMS,
    REPLY,
    Place,
    Within,
    extra_place,
    http_place,
    place_at,
    place_of_part,
    places_of_call,
)
from spanlock.run.run import Calls, Run, rehashed
from spanlock.run.step import ModelCall, Step, Tokens

_compared_fields = attrgetter(
    "model_call", "requested", "executed", "returned", "http", "extras", "path", "error"
)


class Rewriter:
    """Subclasses say what becomes of one value. What they return unchanged is not copied, and
    shared prompts stay shared."""

    def __init__(self, *, goes_by_path: bool = True) -> None:
        """If it does not, an output and its copy in a later prompt are rewritten once."""
        self._goes_by_path = goes_by_path
        self._messages: dict[object, tuple[Message, bool]] = {}
        self._prompts: dict[Prompt, tuple[Prompt, bool]] = {}
        """Each copy comes with whether any of its parts is private."""

    def content(self, content: Content, place: Place) -> Content:
        raise NotImplementedError

    def whole(self, content: Content, place: Place) -> Content:
        """A value with the forms that are kept beside it."""
        plain = self.content(content, place)
        if content.exact is None and content.types is None:
            return plain
        exact = content.exact and self.content(content.exact, place)
        types = content.types and self.content(content.types, place)
        if plain is content and exact is content.exact and types is content.types:
            return content
        return replace(plain, exact=exact, of_object=content.of_object, types=types)

    def label(self, text: str) -> str:
        """An agent's or a speaker's name, or an error's type."""
        return text

    def identifier(self, text: str) -> str:
        """An id or a signature, which is never compared."""
        return self.label(text)

    def reply(self, reply: Reply, step: Step, model_call: ModelCall | None) -> Reply:
        """A response that is kept for replay. `model_call` is what has become of its step's."""
        return replace(
            reply,
            headers=reply.headers and self.content(reply.headers, REPLY),
            body=reply.body and self.content(reply.body, REPLY),
        )

    def rewrite(self, run: Run) -> Run:
        calls, answer, checks = self._pieces(run)
        crash = run.manifest.crash and self.label(run.manifest.crash)
        manifest = replace(run.manifest, expectations=checks, crash=crash)
        return rehashed(Run(calls, manifest, run.answer_step, answer, run.origin))

    def step(self, step: Step) -> Step:
        """One that is in no run yet."""
        return self._step(step, False)

    def _pieces(self, run: Run) -> tuple[Calls, Content | None, tuple[Expectation, ...]]:
        answer_step = run.answer_step
        steps = [self._step(step, step.index == answer_step) for step in run.steps]
        exchanges = [self._step(exchange, False) for exchange in run.exchanges]
        if view := run.span_view:
            seen = [self._step(step, step.index == view.answer_step) for step in view.steps]
            view = replace(view, steps=seen)
        answer = run.given_answer and self.whole(run.given_answer, ANSWER)
        checks = tuple([check.rewritten(self.content) for check in run.manifest.expectations])
        return Calls(steps, exchanges, view), answer, checks

    def _step(self, step: Step, gives_answer: bool) -> Step:
        within = IN_ANSWER if gives_answer else IN_OUTPUT
        model_call = step.model_call
        requested = executed = returned = None
        if model_call is not None:
            model_call = self._model_call(model_call, within)
        else:
            args, result = places_of_call(step.kind, step.name)
            requested = step.requested and self.whole(step.requested, args)
            executed = step.executed and self.whole(step.executed, args)
            returned = step.returned and self.whole(step.returned, result)
        http = step.http and self._http(step.http, step, model_call, within)
        extras = step.extras and self._extras(step.extras, step, within)
        path = step.path and tuple(map(self.label, step.path))
        error = step.error and self.label(step.error)
        call_id = step.call_id and self.identifier(step.call_id)
        reply = step.reply and self.reply(step.reply, step, model_call)
        compared = (model_call, requested, executed, returned, http, extras, path, error)
        compares_alike = compared == _compared_fields(step)
        if compares_alike and call_id == step.call_id and reply is step.reply:
            return step
        return replace(
            step,
            path=path,
            error=error,
            digest=step.digest if compares_alike else "",
            model_call=model_call,
            requested=requested,
            executed=executed,
            returned=returned,
            call_id=call_id,
            http=http,
            extras=extras,
            reply=reply,
        )

    def _extras(
        self, extras: Mapping[str, Content], step: Step, within: Within
    ) -> Mapping[str, Content]:
        copy = {
            key: self.content(one, extra_place(step, key, within)) for key, one in extras.items()
        }
        return extras if copy == extras else copy

    def _http(self, http: Http, step: Step, model_call: ModelCall | None, within: Within) -> Http:
        request, response = http_place(step, "request"), http_place(step, "response", within)
        copy = replace(
            http,
            request=http.request and self.content(http.request, request),
            response=http.response and self.content(http.response, response),
            replies=tuple([self.reply(reply, step, model_call) for reply in http.replies]),
        )
        return http if astuple(copy) == astuple(http) else copy

    def _model_call(self, call: ModelCall, within: Within) -> ModelCall:
        prompt, private = self._prompt(call.prompt) if call.prompt else (None, False)
        output = call.output and tuple([self._message(one, within)[0] for one in call.output])
        fields = (  # In the order of `ModelCall`'s.
            call.params and self.content(call.params, PARAMS),
            call.tools and self._message(call.tools, IN_TOOLS)[0],
            prompt,
            output,
            # They spell out the tool results in the prompt.
            call.input_tokens
            and self._tokens(call.input_tokens, place_at("prompt", "tokens", private=private)),
            call.output_tokens and self._tokens(call.output_tokens, place_at("output", "tokens")),
            call.finish_reason,
            call.response_id and self.identifier(call.response_id),
        )
        return call if fields == astuple(call) else ModelCall(*fields)

    def _tokens(self, tokens: Tokens, place: Place) -> Tokens:
        return Tokens(
            self.content(tokens.ids, place), tokens.texts and self.content(tokens.texts, place)
        )

    def _prompt(self, prompt: Prompt) -> tuple[Prompt, bool]:
        copies = self._prompts
        for link in prompt.links_beyond(copies):
            earlier, private = copies[link.earlier] if link.earlier else (None, False)
            message, is_private = self._message(link.message, IN_PROMPT)
            is_same = earlier is link.earlier and message is link.message
            copies[link] = link if is_same else Prompt(earlier, message), private or is_private
        return copies[prompt]

    def _message(self, message: Message, within: Within) -> tuple[Message, bool]:
        key = (message, within) if self._goes_by_path else message
        if known := self._messages.get(key):
            return known
        name = message.name and self.label(message.name)
        parts, same, private = [], name == message.name, False
        for part in message.parts:
            place = place_of_part(within, message.role, part.type, part.name)
            content = part.content
            content = self.whole(content, place) if content.exact else self.content(content, place)
            details = part.details and self.content(part.details, place)
            identity = part.id and self.identifier(part.id)
            if content is not part.content or details is not part.details or identity != part.id:
                part, same = replace(part, content=content, details=details, id=identity), False
            parts.append(part)
            private = private or place.private
        copy = message if same else Message(message.role, tuple(parts), name)
        known = self._messages[key] = copy, private
        return known


class ContentLister(Rewriter):
    """Gives each value with its place. A message that many prompts share comes once."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[tuple[Content, Place]] = []

    def content(self, content: Content, place: Place) -> Content:
        self._found.append((content, place))
        return content

    def new_in(self, subject: Run | Step) -> list[tuple[Content, Place]]:
        self._found = []
        if isinstance(subject, Step):
            self.step(subject)
        else:
            self._pieces(subject)
        return self._found


class Inventory(Rewriter):
    """A run's values and labels. It spares the work of finding their places."""

    def __init__(self, run: Run) -> None:
        self.labels: set[str] = set()
        self._found: list[Content | None] = []
        self._seen: set[Message | Prompt] = set()
        self._pieces(run)
        self.values = [*filter(None, self._found)]

    def content(self, content: Content, place: Place) -> Content:
        self._found.append(content)
        return content

    def label(self, text: str) -> str:
        self.labels.add(text)
        return text

    def identifier(self, text: str) -> str:
        return text

    def _prompt(self, prompt: Prompt) -> tuple[Prompt, bool]:
        link: Prompt | None = prompt
        while link is not None and link not in self._seen:
            self._seen.add(link)
            self._message(link.message, IN_PROMPT)
            link = link.earlier
        return prompt, False

    def _message(self, message: Message, within: Within) -> tuple[Message, bool]:
        if message not in self._seen:
            self._seen.add(message)
            self.labels.add(message.name)
            for part in message.parts:
                content = part.content
                self._found += content, content.exact, content.types, part.details
        return message, False
