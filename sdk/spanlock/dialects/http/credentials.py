"""Which headers and query parameters are kept, and the credentials that never are."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from spanlock.protocols.services import COMPARED_HEADERS
from spanlock.run.canonical import Json

_CREDENTIAL = re.compile(
    r"key|(?:.*[-_])?(?:auth(?:orization|entication)?|(?:api|subscription|access|secret|auth)[-_]?key"
    r"|(?<!page_)(?<!next_)token|secret|password|credential|cookie|upload_id)",
    re.I,
)
# In JSON text, a slash and an ampersand may be escaped.
_ADDRESS = re.compile(r"""(https?:[^\s"'<>?]{1,2000})\?((?:[^\s"'<>()\\]|\\/|\\u0026)+)""")
_AND = re.compile(r"&(?:amp;)?|\\u0026")
_SIGNATURE = re.compile(r"(?:x-amz-|x-goog-)?signature|sig", re.I)
_BESIDE_A_SIGNATURE = re.compile(
    r"x-amz-.*|x-goog-.*|expires|policy|key-pair-id|(?:aws|google)access(?:key)?id|sk?[et]", re.I
)
_CONTENT = frozenset({"messages", "input", "contents", "properties"})
_ONLY_ROUTING = frozenset({"alt", "beta"})
# Replay gives a body back decoded and with no connection. The rest says who pays, or is noise.
_UNKEPT_HEADER = re.compile(
    r"content-(?:length|encoding|md5|security-policy)|transfer-encoding|connection|keep-alive|date"
    r"|server(?:-timing)?|via|vary|alt-svc|strict-transport-security|access-control-.*|cf-.*|nel"
    r"|report-to|x-(?:envoy-.*|frame-options|xss-protection|content-type-options|robots-tag)"
    r"|.*-(?:organization(?:-id)?|project)"
)
_BETWEEN_WORDS = re.compile(r"[\s,;]+|=(?!=|$)")
_DIGIT = re.compile(r"\d")
_GONE = "scrubbed"


class Credentials:
    """Those of one request. A provider may echo them, in an error for one."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._found: set[str] = set()
        self._distinctive: list[str] = []
        """Those that cannot be taken for a word, longest first."""
        for name in filter(is_credential, headers):
            self._note([headers[name], *_BETWEEN_WORDS.split(headers[name])])

    def include(self, value: str) -> bool:
        """AWS follows a key's id with a scope."""
        return bool(value) and any(value in (one, one.partition("/")[0]) for one in self._found)

    def note_in(self, settings: Json, *, is_secret: bool = False) -> None:
        """A hosted tool's settings may hold the credentials of another server."""
        if isinstance(settings, dict):
            for key in settings.keys() - _CONTENT - {"type"}:
                is_named = key != "key" and is_credential(key)
                self.note_in(settings[key], is_secret=is_secret or is_named)
                if key.endswith("url") and isinstance(settings[key], str):
                    self.query(settings[key].partition("?")[2])
        elif isinstance(settings, list):
            for item in settings:
                self.note_in(item, is_secret=is_secret)
        elif is_secret and isinstance(settings, str):
            self._note([settings, settings.rpartition(" ")[2]])

    def query(self, query: str) -> dict[str, Json]:
        """Its parameters, but for credentials."""
        if not query:
            return {}
        kept: dict[str, list[str]] = {}
        for name, value in parse_qsl(unsigned_query(query), keep_blank_values=True):
            if is_credential(name):
                self._note([value, quote(value, safe="")])
            elif name not in _ONLY_ROUTING:
                kept.setdefault(name, []).append(value)
        return {name: values[0] if len(values) == 1 else values for name, values in kept.items()}

    def removed_from(self, text: str) -> str:
        for secret in self._distinctive:
            text = text.replace(secret, _GONE)
        return unsigned(text)

    def response_headers(self, headers: Iterable[tuple[str, str]]) -> list[list[str]]:
        kept = []
        for name, value in ((name.lower(), value) for name, value in headers):
            if name == "set-cookie":
                kept.append([name, f"{value.partition('=')[0]}={_GONE}"])
            elif not (_UNKEPT_HEADER.fullmatch(name) or is_credential(name)):
                self.query(value.partition("?")[2] if value.startswith("http") else "")
                kept.append([name, self.removed_from(value)])
        return kept

    def _note(self, values: Iterable[str]) -> None:
        self._found.update(values)
        distinctive = [one for one in self._found if len(one) >= (8 if _DIGIT.search(one) else 24)]
        self._distinctive = sorted(distinctive, key=len, reverse=True)


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(name))


def may_be_signed(text: str) -> bool:
    return "sig=" in text or "ignature=" in text


def unsigned(text: str) -> str:
    """Without the signatures of the addresses in it."""
    return _ADDRESS.sub(_unsigned, text) if may_be_signed(text) else text


def _unsigned(address: re.Match[str]) -> str:
    query = unsigned_query(address[2])
    return f"{address[1]}?{query}" if query else address[1]


def unsigned_query(query: str) -> str:
    pairs = [(pair.partition("=")[0], pair) for pair in _AND.split(query)]
    if not any(_SIGNATURE.fullmatch(name) for name, _ in pairs):
        return query
    return "&".join(
        pair
        for name, pair in pairs
        if not (_SIGNATURE.fullmatch(name) or _BESIDE_A_SIGNATURE.fullmatch(name))
    )


def compared_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Clients gather flags in sets, whose order varies."""
    return {
        name: ",".join(sorted(flag.strip() for flag in headers[name].split(",")))
        for name in COMPARED_HEADERS
        if name in headers
    }


def path_of(url: str) -> str:
    return unquote(urlsplit(url).path)
