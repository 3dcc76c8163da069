"""Messages, and prompts as chains that share their earlier messages."""

from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spanlock.run.canonical import combine
from spanlock.run.content import Content

TEXT = "text"
REASONING = "reasoning"
MEDIA = "media"
TOOL_CALL = "tool_call"
TOOL_RESULT = "tool_result"
TOOL_DEFINITION = "tool_definition"
OUTPUT_CALL = "output_call"
"""A call of a declared output tool: structured output, and no tool step."""
OBSERVATION = "observation"
"""A result that belongs to no step."""
HOSTED_CALL = "hosted_call"
HOSTED_RESULT = "hosted_result"
"""Of a tool that the provider ran itself."""
BEGUN_CALL = "begun_call"
"""As much of a call as had come when the agent left the stream. It is no tool step."""
OTHER = "other"
"""A block of a kind that has no part of its own, which is compared whole."""


class Part(Struct, frozen=True, omit_defaults=True, eq=False, gc=False):
    type: str
    content: Content
    name: str = ""
    """The tool that is called, answered or defined."""
    answers: int | None = None
    """For a result: which call of its turn it belongs to. Compared in place of the id."""
    failed: bool = False
    id: str = ""
    """A call id or a reasoning signature: kept for replay, never compared."""
    details: Content | None = None
    """The block's other fields, which only the wire shows."""

    @property
    def label(self) -> str:
        """All that is compared besides the content."""
        return _label(self.type, self.name, self.answers, self.failed)


@lru_cache(maxsize=1024)
def _label(kind: str, name: str, answers: int | None, failed: bool) -> str:
    return f"{kind}\0{name}\0{answers!s}\0{failed!s}"


class Message(Struct, omit_defaults=True, eq=False, gc=False):
    role: str
    parts: tuple[Part, ...] = ()
    name: str = ""
    digest: str = ""

    def fingerprint(self) -> str:
        if not self.digest:
            fields = [self.role, self.name]
            for part in self.parts:
                content = part.content
                label = _label(part.type, part.name, part.answers, part.failed)
                fields += label, content.digest or content.fingerprint()
                if content.exact is not None:
                    fields.append(content.exact.fingerprint())
                if part.details is not None:
                    fields.append(part.details.fingerprint())
            self.digest = combine(*fields)
        return self.digest

    def identity(self) -> str:
        """Equal for two messages that are stored alike, ids and all."""
        identity = self.digest or self.fingerprint()
        for part in self.parts:
            identity += f"\0{part.id}"
        return identity

    def parts_of(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.type == kind]


NO_TOOLS = Message("tools")


class Prompt:
    """An earlier prompt plus one message, so that a conversation costs only what is new in it."""

    __slots__ = ("_digest", "earlier", "length", "message")

    def __init__(self, earlier: "Prompt | None", message: Message) -> None:
        self.earlier = earlier
        self.message = message
        self.length: int = earlier.length + 1 if earlier else 1
        self._digest = ""

    def backwards(self) -> Iterator["Prompt"]:
        link: Prompt | None = self
        while link is not None:
            yield link
            link = link.earlier

    def messages(self) -> list[Message]:
        return [link.message for link in self.backwards()][::-1]

    def links_beyond(self, known: Container[Any]) -> list["Prompt"]:
        """Those after the last link that is known, oldest first."""
        pending = []
        link: Prompt | None = self
        while link is not None and link not in known:
            pending.append(link)
            link = link.earlier
        return pending[::-1]

    def fingerprint(self) -> str:
        if self._digest:
            return self._digest
        pending = []
        link: Prompt | None = self
        while link is not None and not link._digest:
            pending.append(link)
            link = link.earlier
        digest = link._digest if link else ""
        for link in reversed(pending):
            digest = link._digest = combine(digest, link.message.fingerprint())
        return digest


def last_results(prompt: Prompt | None) -> Iterator[Part]:
    """The results that the prompt ends with, last first."""
    for link in prompt.backwards() if prompt else ():
        if link.message.role == "assistant":
            return
        if link.message.role == "tool":
            yield from link.message.parts
