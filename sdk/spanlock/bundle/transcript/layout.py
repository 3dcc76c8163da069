"""A stored run as its transcript.

What was done stands at the margin, and what was said is indented. There are no step numbers, ids,
times or usage, and masks are applied, so equal runs read alike and one more step moves no other.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from spanlock.bundle.transcript.lines import field_lines, fits, indented, one_line, value_lines
from spanlock.run import message as kinds
from spanlock.run.canonical import Json, digest_of
from spanlock.run.content import Content, visible
from spanlock.run.display import applicable, counted, printable
from spanlock.run.masks import filtered
from spanlock.run.message import Message, Part, Prompt
from spanlock.run.places import (
    ANSWER,
    IN_ANSWER,
    IN_OUTPUT,
    IN_PROMPT,
    IN_TOOLS,
    PARAMS,
    Place,
    Within,
    extra_place,
    http_place,
    part_place,
    place_in,
)
from spanlock.run.run import Run, position_of
from spanlock.run.step import ModelCall, Step, arguments_of

TITLE = "# spanlock transcript, layout "
LAYOUT = 1
"""Raise this with any change that gives an old bundle another text."""

_VERBS = {"tool": "call", "retrieval": "retrieve", "embedding": "embed", "custom": "step"}
_WORTH_A_REFERENCE = 30  # Characters. A shorter message is said again.


def transcript_of(run: Run) -> str:
    return "".join(f"{line.rstrip()}\n" for line in _Writer(run).lines())


class _Writer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._masks = run.manifest.scheme.as_meant(run.manifest.masks)
        self._is_redacted = run.manifest.content == "redacted"
        self._produced: set[str] = set()
        """The fingerprints of outputs and results, which later prompts only repeat."""
        self._written: set[Hashable] = set()
        self._numbers: dict[Prompt, int] = {}
        self._conversations: dict[Hashable, int] = {}
        """Prompts that read alike have one number."""
        self._latest: dict[str, object] = {}

    def lines(self) -> Iterator[str]:
        run = self._run
        yield from self._head()
        exchanges = self._exchanges()
        depths: dict[int | None, int] = {None: -1}
        for step in run.steps:
            depth = depths[step.index] = depths[step.parent] + 1
            yield from _blocks(exchanges[step.index, False], 0)
            yield from _blocks([[*self._step(step)]], depth)
            yield from _blocks(exchanges[step.index, True], depth + 1)
        yield from _blocks(exchanges[len(run.steps), False], 0)
        if run.given_answer:
            yield from _blocks([[*self._field("answer", run.given_answer, ANSWER)]], 0)

    def _exchanges(self) -> dict[tuple[int, bool], list[list[str]]]:
        """By their step, and whether they are inside it.

        A write keeps its place among the requests of its thread or task. Any other order is luck.
        """
        writes: Counter[Hashable] = Counter()
        found = []
        for exchange in sorted(self._run.exchanges, key=lambda call: call.start):
            if (http := exchange.http) and not http.is_optional:
                home = position_of(exchange, self._run), exchange.parent is not None
                turn = writes[home, http.worker], http.writes
                found.append((home, turn, [*self._exchange(exchange)]))
                writes[home, http.worker] += http.writes
        exchanges = defaultdict(list)
        for home, _, lines in sorted(found):
            exchanges[home].append(lines)
        return exchanges

    def _head(self) -> Iterator[str]:
        manifest = self._run.manifest
        yield f"{TITLE}{LAYOUT}. It is made from the bundle beside it: do not edit it."
        yield f"content: {manifest.content}"
        yield from (printable(f"mask: {mask}") for mask in manifest.masks)
        for check in manifest.expectations:
            yield printable(f"expect: {check.described()}")
        yield from sorted({printable(f"not captured: {gap.field}") for gap in manifest.gaps})

    def _step(self, step: Step) -> Iterator[str]:
        notes = applicable(
            {
                f"in {' > '.join(map(self._label, step.path))}": step.path,
                "never run, or not seen to": step.evidence == "requested"
                and not (step.hosted or step.unreached),
                "paused for a person": step.paused,
                "turned down": step.unreached == "declined",
                "run by the provider": step.hosted,
            }
        )
        note = f"  [{', '.join(notes)}]" if notes else ""
        if step.model_call and step.kind == "model":
            yield printable(f"model {step.name}".rstrip() + note)
            yield from indented(self._model_call(step, step.model_call))
        else:
            yield from self._call(step, note)
        if step.error:
            yield printable(f"  error: {self._label(step.error)}")

    def _call(self, step: Step, note: str) -> Iterator[str]:
        head, place = f"{_VERBS[step.kind]} {step.name}", place_in(step, "args")
        args, ran = arguments_of(step), visible(step.executed)
        data = self._data(args, place) if args else None
        if args is None or not args.readable:
            yield printable(f"{head}({data or '...'}){note}")
        elif fits(text := _arguments(data)):
            yield printable(f"{head}({text}){note}")
        else:
            yield printable(f"{head}({note}")
            yield from indented(value_lines(data))
            yield ")"
        if args and ran and self._key(args, place) != self._key(ran, place):
            yield from indented(self._field("ran with", ran, place))
        if step.returned:
            self._produced.add(step.returned.fingerprint())
            yield from indented(self._field("result", step.returned, place_in(step, "result")))
        for key, extra in sorted((step.extras or {}).items()):
            yield from indented(self._field(key, extra, extra_place(step, key)))
        if step.http and step.http.request and step.http.request.value != {}:
            yield from indented(
                self._field("request", step.http.request, http_place(step, "request"))
            )

    def _exchange(self, step: Step) -> Iterator[str]:
        assert step.http is not None
        request, response = step.http.request, step.http.response
        sent = self._data(request, http_place(step, "request")) if request else {}
        if step.is_on_network and isinstance(sent, dict) and {"method", "url"} <= sent.keys():
            yield printable(f"http {sent['method']} {sent['url']}")
            rest = {key: item for key, item in sent.items() if key not in ("method", "url")}
            yield from indented(value_lines(rest))
        else:
            yield printable(f"http {step.name}")
            if request:
                yield from indented(self._field("request", request, http_place(step, "request")))
        if response and not step.is_partial:
            yield from indented(self._field("response", response, http_place(step, "response")))

    def _model_call(self, step: Step, call: ModelCall) -> Iterator[str]:
        within = IN_ANSWER if step.index == self._run.answer_step else IN_OUTPUT
        yield from self._if_changed("params", call.params, PARAMS)
        if step.http:
            yield from self._if_changed("request", step.http.request, http_place(step, "request"))
        yield from self._tools(call.tools.parts if call.tools else ())
        if call.prompt:
            yield from self._prompt(call.prompt)
        for choice in call.output or ():
            self._produced.update(part.content.fingerprint() for part in choice.parts)
        if step.is_partial:
            yield "the agent left the stream"
            return
        is_answer = within is IN_ANSWER and self._run.given_answer is None
        for number, choice in enumerate(call.said()):
            label = f"choice {number + 1}" if number else "answer" if is_answer else "says"
            for part in choice.parts:
                is_aside = part.type not in (kinds.TEXT, kinds.OUTPUT_CALL) and not number
                yield from self._part("output" if is_aside else label, part, choice, within)
        if step.http:
            place = http_place(step, "response", within)
            yield from self._if_changed("response", step.http.response, place)

    def _if_changed(self, label: str, content: Content | None, place: Place) -> Iterator[str]:
        """Since the model call before."""
        key = self._key(content, place) if content and content.value != {} else None
        if key != self._latest.get(label):
            yield from self._field(label, content or Content({}), place)
        self._latest[label] = key

    def _tools(self, parts: tuple[Part, ...]) -> Iterator[str]:
        if parts is self._latest.get("tool definitions"):
            return
        places = [part_place(IN_TOOLS, "", part) for part in parts]
        keys = [self._part_key(*each) for each in zip(parts, places, strict=True)]
        if keys != self._latest.get("tools", []):
            yield from [] if parts else ["no tools"]
            for part, place, key in zip(parts, places, keys, strict=True):
                if key in self._written:
                    yield printable(f"tool {part.name}: (as above)")
                else:
                    yield from self._part_lines(f"tool {part.name}", part, place)
                self._written.add(key)
        self._latest |= {"tools": keys, "tool definitions": parts}

    def _prompt(self, prompt: Prompt) -> Iterator[str]:
        """Only what the agent's code adds to the conversation."""
        added: list[tuple[Prompt, Hashable]] = []
        for link in prompt.links_beyond(self._numbers):
            key = self._message_key(link.message)
            whole = (self._numbers[link.earlier] if link.earlier else None, key)
            added += [] if whole in self._conversations else [(link, key)]
            self._numbers[link] = self._conversations.setdefault(whole, len(self._conversations))
        kept = added[0][0].earlier if added else prompt
        if (self._numbers[kept] if kept else None) != self._latest.get("prompt"):
            yield f"goes on from {counted(kept.length, 'message')}" if kept else "starts afresh"
        self._latest["prompt"] = self._numbers[prompt]
        for link, key in added:
            message = link.message
            label = " ".join(filter(None, (message.role, self._label(message.name))))
            lines = [
                line
                for part in message.parts
                if not self._is_a_repeat(message, part)
                for line in self._part(label, part, message, IN_PROMPT)
            ]
            if key in self._written and sum(map(len, lines)) > _WORTH_A_REFERENCE:
                lines = [printable(f"{label}: (as above)")]
            self._written.add(key)
            yield from lines

    def _is_a_repeat(self, message: Message, part: Part) -> bool:
        is_passed_on = message.role in ("assistant", "tool")
        return is_passed_on and part.content.fingerprint() in self._produced

    def _message_key(self, message: Message) -> Hashable:
        keys = (
            self._part_key(part, part_place(IN_PROMPT, message.role, part))
            for part in message.parts
        )
        return message.role, message.name, *keys

    def _part_key(self, part: Part, place: Place) -> Hashable:
        details = part.details and self._key(part.details, place)
        return part.label, self._key(part.content, place), details

    def _part(self, label: str, part: Part, message: Message, within: Within) -> Iterator[str]:
        kind = "" if part.type == kinds.TEXT else part.type.replace("_", " ")
        words = [] if kind.startswith(label) else [label]
        label = " ".join(filter(None, (*words, kind, part.name, "(failed)" * part.failed)))
        return self._part_lines(label, part, part_place(within, message.role, part))

    def _part_lines(self, label: str, part: Part, place: Place) -> Iterator[str]:
        content = part.content
        if part.type == kinds.MEDIA and content.readable:
            content = Content(digest=content.fingerprint())
        yield from self._field(label, content, place)
        if part.details:
            yield from indented(self._field("with", part.details, place))

    def _field(self, label: str, content: Content, place: Place) -> Iterator[str]:
        return field_lines(label, self._data(content, place))

    def _data(self, content: Content, place: Place) -> Json:
        content = content.exact or content
        if content.readable:
            return filtered(content.data, place, self._masks) if self._masks else content.data
        return self._fingerprint(content.digest) if content.sealed else "<not captured>"

    def _key(self, content: Content, place: Place) -> str:
        if self._masks and content.readable:
            return digest_of(self._data(content, place))
        return content.identity()

    def _label(self, text: str) -> str:
        return self._fingerprint(text) if text and self._is_redacted else text

    def _fingerprint(self, digest: str) -> str:
        """Without SPANLOCK_KEY, each redacted bundle has a salt of its own."""
        return "<redacted>" if self._run.manifest.salt else f"<fingerprint {digest[:12]}>"


def _arguments(data: Json) -> str:
    if isinstance(data, dict):
        return ", ".join(f"{key}={one_line(data[key])}" for key in sorted(data))
    return one_line(data)


def _blocks(blocks: list[list[str]], depth: int) -> Iterator[str]:
    for block in blocks:
        yield ""
        yield from ("    " * depth + line for line in block)
