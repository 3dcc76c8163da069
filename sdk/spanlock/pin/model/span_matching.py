"""Choosing the step that answers a request, in a bundle that holds only what instrumentors saw.

A request and any instrumentor's copy of it agree on the system text, the user's text and the number
of turns. Instrumentors respell all else, which is left to the comparison of spans with spans.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import xxhash
from msgspec import structs

from spanlock.adapters.outcomes import same_result
from spanlock.assemble.same_call import same_model
from spanlock.comparison.comparator import Comparator
from spanlock.comparison.difference import Change, Divergence
from spanlock.comparison.values import Excerpt, Token, marked_whole
from spanlock.dialects.shapes.messages import read_messages, read_tools
from spanlock.dialects.shapes.prompts import Link, PromptCache
from spanlock.pin.journal import Journal, running_inside
from spanlock.run.canonical import Json, canonical_bytes
from spanlock.run.content import Content, content_of
from spanlock.run.display import counted
from spanlock.run.lookup import dig, first, listed, text
from spanlock.run.message import OBSERVATION, TEXT, TOOL_RESULT, Message, Part, Prompt, last_results
from spanlock.run.places import IN_PROMPT, IN_TOOLS, MODEL, Place, part_place, place_at, step_place
from spanlock.run.privacy.scrubbing import Scrubber
from spanlock.run.step import Step, prompt_of

_AUTHORS = {"system": "system", "developer": "system", "user": "user"}
_SPACE = bytes(range(33))


class RequestKey(NamedTuple):
    system: xxhash.xxh3_128
    user: xxhash.xxh3_128
    turns: int

    @property
    def key(self) -> tuple[int, int, int]:
        return self.system.intdigest(), self.user.intdigest(), self.turns


class RequestKeys:
    """Each link of a prompt is read once, however many requests resend it."""

    def __init__(self, comparator: Comparator) -> None:
        self._comparator = comparator
        self._known: dict[Prompt | None, RequestKey] = {
            None: RequestKey(xxhash.xxh3_128(), xxhash.xxh3_128(), 0)
        }

    def of(self, prompt: Prompt | None) -> RequestKey:
        for link in prompt.links_beyond(self._known) if prompt else ():
            self._known[link] = self._extended(self._known[link.earlier], link.message)
        return self._known[prompt]

    def _extended(self, request_key: RequestKey, message: Message) -> RequestKey:
        author = _AUTHORS.get(message.role)
        if author is None:
            return request_key._replace(turns=request_key.turns + (message.role == "assistant"))
        state = (request_key.system if author == "system" else request_key.user).copy()
        place = place_at("prompt", message.role)
        for part in message.parts_of(TEXT) if not self._comparator.ignores(place) else ():
            data = self._comparator.data(part.content, place)
            # Without white space, it does not matter how the text was split into messages.
            state.update(
                (data.encode() if isinstance(data, str) else canonical_bytes(data)).translate(
                    None, _SPACE
                )
            )
        return (
            RequestKey(state, request_key.user, request_key.turns)
            if author == "system"
            else RequestKey(request_key.system, state, request_key.turns)
        )


def texts(prompt: Prompt | None, author: str) -> list[tuple[int, Content]]:
    """An author's texts with their messages' numbers. System text is all one."""
    found = [
        (number, part.content)
        for number, message in enumerate(prompt.messages() if prompt else ())
        if _AUTHORS.get(message.role) == author
        for part in message.parts_of(TEXT)
    ]
    if author == "system" and len(found) > 1:
        return [(found[0][0], content_of("\n\n".join(str(content.value) for _, content in found)))]
    return found


def has_observations(prompt: Prompt | None) -> bool:
    """Such an agent sends results as the user's text, which its instrumentor does not show."""
    return any(part.type == OBSERVATION for part in last_results(prompt))


_RECENT = 32


@dataclass(frozen=True)
class Request:
    model: str
    prompts: list[Link | None]
    """As it was sent; then, where the provider keeps the history, with that history."""
    tools: Json = None


class RequestReader:
    """Reads only what a request adds to an earlier one, and scrubs it as the bundle was."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._prompt_cache = PromptCache()
        self._recent: deque[tuple[Json, list[Json], Link | None]] = deque(maxlen=_RECENT)
        self._conversations: dict[str, tuple[Link | None, Message]] = {}

    def read(self, body: dict[str, Json], model: str) -> Request:
        system = first(body, "system", "instructions", "systemInstruction", "system_instruction")
        items = listed(first(body, "messages", "input", "contents", "prompt", "inputText"))
        sent = self._prompt(system, items)
        earlier = self._conversations.get(text(body, "previous_response_id"))
        if earlier is None:
            return Request(model, [sent], body.get("tools"))
        added = [
            message for message in (sent.messages() if sent else ()) if message.role != "system"
        ]
        return Request(
            model,
            [sent, self._prompt_cache.extend(earlier[0], [earlier[1], *added])],
            body.get("tools"),
        )

    def remember(self, response_id: str, request: Request, answer: Message) -> None:
        self._conversations[response_id] = (request.prompts[-1], answer)

    def _prompt(self, system: Json, items: list[Json]) -> Link | None:
        for position, (known_system, known_items, known) in enumerate(self._recent):
            size = len(known_items)
            if (
                size <= len(items)
                and items[size - 1 : size] == known_items[-1:]
                and known_system == system
                and items[:size] == known_items
            ):
                del self._recent[position]
                link, raws = known, items[size:]
                break
        else:
            link = None
            raws = (
                [{"role": "system", "parts": dig(system, "parts") or system}, *items]
                if system
                else items
            )
        link = self._prompt_cache.extend(link, map(self._scrubbed, read_messages(raws)))
        self._recent.appendleft((system, items, link))
        return link

    def _scrubbed(self, message: Message) -> Message:
        places = (part_place(IN_PROMPT, message.role, part) for part in message.parts)
        parts = (
            structs.replace(part, content=self._scrubber.clean(part.content, place))
            for part, place in zip(message.parts, places, strict=True)
        )
        return Message(message.role, tuple(parts), message.name)


class ModelPins:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._request_keys = RequestKeys(journal.comparator)
        self._steps = [step for step in journal.run.steps if step.model_call]
        self._by_key: dict[Hashable, list[Step]] = defaultdict(list)
        self._whole: dict[int, Prompt | None] = {}
        for step in self._steps:
            self._whole[step.index] = self._with_history(step)
            keys = {self._key(prompt) for prompt in (prompt_of(step), self._whole[step.index])}
            for key in keys:
                self._by_key[key].append(step)

    def choose(self, request: Request) -> Step | str:
        """The step, or why there is none."""
        journal = self._journal
        keys = [key for prompt in reversed(request.prompts) for key in self._keys_of_sent(prompt)]
        for key in keys:
            if fitting := [
                step for step in self._by_key.get(key, ()) if step.index not in journal.served
            ]:
                step = self._narrowed(fitting, request)
                break
        else:
            waiting = [step for step in self._steps if step.index not in journal.served]
            if not waiting:
                return journal.miss_as_extra(f"model call to {request.model}")
            step, key = self._nearest(waiting, request), None
        found = self._other_model(step, request) or (
            None if key else self._other_prompt(step, request)
        )
        found = found or self._tool_not_offered(step, request)
        changed = found or self._other_result(step, request)
        if changed and (not journal.plan.pin_prompts or journal.first_override is not None):
            journal.loosely_served.add(step.index)
        elif found:
            return journal.miss(found)
        elif changed:
            journal.doubts.append(changed)
        return step

    def _with_history(self, step: Step) -> Prompt | None:
        """Where the provider kept the history, a span has only what was added to it."""
        prompt = prompt_of(step)
        cause = None if step.cause is None else self._journal.run.steps[step.cause]
        if (
            prompt is None
            or cause is None
            or not cause.model_call
            or not cause.model_call.output
            or self._request_keys.of(prompt).turns
        ):
            return prompt
        whole = Prompt(self._whole.get(cause.index), cause.model_call.output[0])
        for message in prompt.messages():
            whole = whole if message.role == "system" else Prompt(whole, message)
        return whole

    def _key(self, prompt: Prompt | None) -> Hashable:
        system, user, turns = self._request_keys.of(prompt).key
        return (system, turns) if has_observations(prompt) else (system, user, turns)

    def _keys_of_sent(self, prompt: Prompt | None) -> list[Hashable]:
        system, user, turns = self._request_keys.of(prompt).key
        return [(system, user, turns), (system, turns)]

    def _narrowed(
        self, steps: list[Step], request: Request, *further: Callable[[Step], bool]
    ) -> Step:
        """By content, then by the tool that the call is inside, then by call ids."""
        inside = running_inside.get()
        ids = {part.id for part in last_results(request.prompts[0])}
        tests: Sequence[Callable[[Step], bool]] = (
            *further,
            lambda step: same_model(step.name, request.model),
            lambda step: self._other_result(step, request) is None,
            lambda step: self._tool_around(step) is inside,
            lambda step: {part.id for part in last_results(prompt_of(step))} == ids,
            lambda step: step.cause is None or step.cause in self._journal.served,
        )
        for test in tests:
            if len(steps) > 1:
                steps = [*filter(test, steps)] or steps
        return min(steps, key=lambda step: step.start)  # The same request twice is told by turn.

    def _nearest(self, steps: list[Step], request: Request) -> Step:
        system, user, turns = self._request_keys.of(request.prompts[-1]).key
        ids = {part.id for part in last_results(request.prompts[0])} - {""}
        inside = running_inside.get()

        def request_key(step: Step) -> tuple[int, int, int]:
            return self._request_keys.of(self._whole[step.index]).key

        return self._narrowed(
            steps,
            request,
            lambda step: any(part.id in ids for part in last_results(prompt_of(step))),
            lambda step: self._tool_around(step) is inside,
            lambda step: request_key(step)[2] == turns,
            lambda step: request_key(step)[1] == user,
            lambda step: request_key(step)[0] == system,
        )

    def _tool_around(self, step: Step) -> Step | None:
        steps = self._journal.run.steps
        while step.parent is not None:
            step = steps[step.parent]
            if step.kind == "tool":
                return step
        return None

    def _other_model(self, step: Step, request: Request) -> Divergence | None:
        if same_model(step.name, request.model) or self._journal.comparator.ignores(MODEL):
            return None
        old, new = (marked_whole(name) for name in (step.name, request.model))
        return Divergence(
            step.index,
            "model",
            Change(("model",), old, new, Token(0, step.name, request.model), ("model",)),
            "code",
        )

    def _tool_not_offered(self, step: Step, request: Request) -> Divergence | None:
        """Where spans have no tool definitions, this is the one check of them that is possible."""
        if (
            not step.model_call
            or step.model_call.tools
            or not request.tools
            or self._journal.comparator.ignores(Place(IN_TOOLS))
        ):
            return None
        offered = [part.name for part in read_tools(request.tools).parts]
        name = next(
            (part.name for part in step.model_call.requests() if part.name not in offered), None
        )
        if name is None:
            return None
        change = Change(
            ("tools", name),
            marked_whole(name),
            Excerpt(", ".join(offered)),
            Token(0, name, None),
        )
        return Divergence(step.index, "prompt", change, "code")

    def _other_prompt(self, step: Step, request: Request) -> Divergence | None:
        """None where only a scrubbed value, which the request has in the clear, sets them apart."""
        recorded, sent = self._whole[step.index], request.prompts[-1]
        authors = ["system"] if has_observations(recorded) else ["system", "user"]
        changes = (self._other_text(recorded, sent, author) for author in authors)
        change = next(filter(None, changes), None) or self._other_history(recorded, sent)
        return Divergence(step.index, "prompt", change, "code") if change else None

    def _other_text(
        self, recorded: Prompt | None, sent: Prompt | None, author: str
    ) -> Change | None:
        comparator, place = self._journal.comparator, place_at("prompt", author)
        if comparator.ignores(place):
            return None
        for old, new in zip_longest(texts(recorded, author), texts(sent, author)):
            number, content = old or new
            if not (old and new):
                return replace(
                    comparator.lone_change(content, place, expected=bool(old)), message=number
                )
            if change := comparator.change(old[1], new[1], place):
                return replace(change, message=number)
        return None

    def _other_history(self, recorded: Prompt | None, sent: Prompt | None) -> Change | None:
        turns = [self._request_keys.of(prompt).turns for prompt in (recorded, sent)]
        if turns[0] == turns[1] or self._journal.comparator.ignores(Place(IN_PROMPT)):
            return None
        old, new = (Excerpt(f"a history of {counted(count, 'turn')}") for count in turns)
        return Change(("prompt",), old, new)

    def _other_result(self, step: Step, request: Request) -> Divergence | None:
        comparator = self._journal.comparator
        for old, new, place in _paired_results(step, request):
            change = None
            if new is None and old.type == TOOL_RESULT and not comparator.ignores(place):
                change = comparator.lone_change(old.content, place, expected=True)
            elif new and old.content.readable and not same_result(old.content, new.content):
                change = comparator.change(old.content, new.content, place)
            if change:
                return Divergence(step.index, "prompt", change, "tool" if new else "code")
        return None


def _paired_results(step: Step, request: Request) -> Iterator[tuple[Part, Part | None, Place]]:
    """Each result that the recorded prompt ends with, and the request's: by id, else in turn."""
    olds, sent = list(last_results(prompt_of(step))), list(last_results(request.prompts[0]))
    known = {old.id for old in olds}
    by_id = {part.id: part for part in sent if part.id and part.id in known}
    others = iter([part for part in sent if by_id.get(part.id) is not part])
    for old in olds:
        new = by_id.pop(old.id, None) or next(others, None)
        yield old, new, step_place("tool", old.name, "result")
