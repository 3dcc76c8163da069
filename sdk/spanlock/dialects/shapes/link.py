"""A link of a prompt, as the dialects build it."""

from msgspec import UNSET

from spanlock.run import message as kinds
from spanlock.run.message import Message, Prompt


class Link(Prompt):
    """A prompt that knows, without a walk, what its messages hold."""

    __slots__ = ("any_hidden", "any_readable", "any_unbound")

    def __init__(self, earlier: "Link | None", message: Message) -> None:
        super().__init__(earlier, message)
        readable = hidden = unbound = False
        if earlier:
            readable, hidden = earlier.any_readable, earlier.any_hidden
            unbound = earlier.any_unbound
        for part in message.parts:
            if part.content.value is not UNSET:
                readable = True
            elif part.content.hidden:
                hidden = True
            unbound = unbound or (part.type == kinds.TOOL_RESULT and part.answers is None)
        self.any_readable: bool = readable
        self.any_hidden: bool = hidden
        self.any_unbound: bool = unbound
