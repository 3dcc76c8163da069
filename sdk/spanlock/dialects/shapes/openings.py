"""Noticing that a prompt's JSON text begins with an earlier one, without decoding it."""

from dataclasses import dataclass

from spanlock.dialects.shapes.link import Link

_PIECE = 32 << 10


@dataclass(eq=False, slots=True)
class Opening:
    """The JSON text of a list of messages, but for its closing bracket."""

    base: Link | None
    pieces: list[str]
    """In pieces, as copying a long history for each step would cost more than all else."""
    length: int
    link: Link | None

    def opens(self, text: str) -> bool:
        """A comma where the bracket was can only begin a further message."""
        if not text.startswith(",", self.length):
            return False
        offset = 0
        for piece in self.pieces:
            if not text.startswith(piece, offset):
                return False
            offset += len(piece)
        return True

    def grow(self, text: str) -> None:
        """Take in the rest of a text that this opens."""
        added = text[self.length : -1]
        if not text.isascii():  # Python compares quickly only characters that are stored alike.
            self.pieces = [text[:-1]]
        elif self.pieces and len(self.pieces[-1]) < _PIECE:
            self.pieces[-1] += added
        else:
            self.pieces.append(added)
        self.length = len(text) - 1
