"""Which names mark a credential, and which values under them are one."""

import re
from enum import Enum, auto
from functools import lru_cache

from spanlock.run.privacy.placeholders import PLACEHOLDER, changes_of_kind


class SecretKind(Enum):
    PASSWORD = auto()
    """Anything at all."""
    KEY = auto()
    """A credential, which is seldom a plain word."""
    MAYBE = auto()
    """A credential if it looks like one. `token` is also a piece of text, or a coin."""
    IN_AN_ADDRESS = auto()
    """The same, but only in a query. Elsewhere `key` and `signature` are ordinary data."""
    AUTHORIZATION = auto()
    COOKIES = auto()


def _any(words: str) -> str:
    return "|".join(words.split())


ENDINGS = _any(
    "pass password passwd phrase passcode pw pwd secret token key keys auth authorization cookie "
    "cookies credential credentials creds jwt sig signature passwords secrets sessionid sessid"
)
FORMS = _any(
    "value string str text plain plaintext raw b64 base64 hex pem json hash confirm confirmation "
    "again old new header data base prod dev test live"
)
"""A credential's name ends in one of the endings, and then in any of these forms or a number."""
_ISSUED = _any(
    "api access refresh auth authorization oauth bearer session security secret private personal "
    "bot id identity csrf xsrf sas admin master"
)
_GUARDING = _any(
    "api secret access private account signing encryption master licen[sc]e subscription auth app "
    "application consumer admin service role shared sharedaccess hmac ssh deploy"
)
# These tokens and keys say where one is in a list, or which thing is meant.
_ORDINARY = _any(
    "page paging pagination next prev previous continuation continue cursor marker sync resume "
    "resumption delta scroll forward backward start starting end stop first last idempotency "
    "idempotence request client change lock progress task max min num per input output eos bos pad "
    "unk sep cls mask special base quote from to primary foreign partition sort range hash row "
    "cache dedup dedupe object s3 file public publishable pub routing group project issue lookup "
    "unique"
)
_NAMES = [  # Matched against a name's words, in small letters and with one space before each.
    (None, r"^ (?:has|is|use|needs|requires?) .*"),
    (
        SecretKind.PASSWORD,
        r"(?:pass ?(?:words?|wd|phrase|code)|pwd|secret| (?:db|user|smtp|admin) pass)",
    ),
    (SecretKind.KEY, rf"(?: (?:{_ISSUED}) ?token|(?:api|auth|access)token)"),
    (SecretKind.KEY, rf"(?: (?:{_GUARDING}) ?key|api ?keys?| client key data)"),
    (SecretKind.AUTHORIZATION, " authorization"),
    (SecretKind.COOKIES, " cookies?"),
    (None, rf" (?:{_ORDINARY}) (?:token|key)"),
    (SecretKind.IN_AN_ADDRESS, r"(?:^ key| sig| signature)"),
    (SecretKind.MAYBE, r"(?: secrets|^ tokens|sess(?:ion)?id|requirepass)"),
    (SecretKind.MAYBE, r"(?:token| \w+ key| pass| pw| auth| credentials?| creds| jwt| bearer)"),
]
_RULES = [(kind, re.compile(rf"{words}(?: (?:\d+|{FORMS}))*$")) for kind, words in _NAMES]
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(maxsize=4096)
def _what(name: str) -> SecretKind | None:
    words = "".join(f" {word}" for word in _WORDS.findall(name)).lower()
    words = re.sub(r" (s|b|base) (3|64)\b", r" \1\2", words)
    kind = next((kind for kind, rule in _RULES if rule.search(words)), None)
    is_any_key = kind is SecretKind.MAYBE and " key" in words
    # `MAPS_KEY` is a variable that holds a credential, and `order_key` a column.
    return SecretKind.IN_AN_ADDRESS if is_any_key and not name.isupper() else kind


def secret_kind_of(name: str) -> SecretKind | None:
    return _what(name) if len(name) <= 100 and name.count(" ") < 4 else None


_STAND_IN = re.compile(
    r"[*xX.•#_-]*|\$\{.*\}|\$\(.*|\$[A-Z_]+|%\w+%|\{.*\}|<.*>|\[\w+\]|%(?:\(\w+\))?s"
    r"|(?i:scrubbed|redacted|hidden|none|null|nil|undefined|true|false|your[\w -]*)"
)
_NOT_A_TOKEN = re.compile(r"0x[0-9a-fA-F]{40}|https?:.*|[/~][a-z_.-]*/.*|.*\s.*", re.S)


def is_a_stand_in(value: str) -> bool:
    """Such as `***` or `${TOKEN}`."""
    return bool(_STAND_IN.fullmatch(value) or PLACEHOLDER.fullmatch(value))


def looks_issued(value: str) -> bool:
    """Whether it looks like a machine's token, and not like a word, a number or an address."""
    if len(value) < 12 or not value.isascii() or _NOT_A_TOKEN.fullmatch(value):
        return False
    has_digit = any(map(str.isdigit, value[:200]))
    changes = changes_of_kind(value[:200])
    return (has_digit and (changes > 0 or len(value) >= 20)) or changes > len(value[:200]) / 4


def is_secret(name: str, kind: SecretKind, value: str) -> bool:
    """For the whole of a value that surely belongs to the name."""
    if is_a_stand_in(value):
        return False
    if kind is SecretKind.PASSWORD:
        return not (name in ("PWD", "OLDPWD", "pwd") and re.match(r"[/~]|[A-Z]:[/\\]", value))
    return kind is SecretKind.KEY or (kind is SecretKind.MAYBE and looks_issued(value))
