"""One compared value: readable, sealed to its fingerprint, or hidden by the instrumentor."""

from typing import Any

from msgspec import UNSET, Struct

from spanlock.run.canonical import Json, NotJsonError, as_data, digest_of, jsonable


class Content(Struct, omit_defaults=True, eq=False, gc=False):
    value: Any = UNSET
    """The value as the span gave it. Unset when sealed or hidden."""
    digest: str = ""
    """Of the canonical form. A bundle keeps it only for sealed content."""
    outline: dict[str, Any] | None = None
    """For a sealed object: hashed keys and their values' digests, to name a changed field."""
    block: str = ""
    """The id of the value in a block store, where that is not the digest."""
    masked: bool = False
    """Whether a mask changed the value before it was sealed."""

    @property
    def readable(self) -> bool:
        return self.value is not UNSET

    @property
    def sealed(self) -> bool:
        return self.value is UNSET and bool(self.digest)

    @property
    def hidden(self) -> bool:
        return self.value is UNSET and not self.digest

    @property
    def data(self) -> Json:
        """The value with JSON text opened, or None where it is not readable."""
        return None if self.value is UNSET else as_data(self.value)

    def fingerprint(self) -> str:
        if not self.digest and self.value is not UNSET:
            self.digest = digest_of(as_data(self.value))
        return self.digest


HIDDEN = Content()


def content_of(value: Json) -> Content:
    try:
        return Content(value, digest_of(as_data(value)))
    except NotJsonError:
        value = jsonable(value)
        return Content(value, digest_of(as_data(value)))


def visible(content: Content | None) -> Content | None:
    """The content, if there is something to compare."""
    return content if content and (content.digest or content.value is not UNSET) else None


def digest_or_empty(content: Content | None) -> str:
    return content.fingerprint() if content else ""
