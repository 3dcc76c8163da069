"""Credentials in text that a name beside them gives away, in any syntax: `password: hunter2`."""

import re
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase

from spanlock.run.privacy.fields import SHORTEST_IN_TEXT, Secret
from spanlock.run.privacy.names import (
    ENDINGS,
    FORMS,
    SecretKind,
    is_a_stand_in,
    is_secret,
    looks_issued,
    secret_kind_of,
)
from spanlock.run.privacy.placeholders import PLACEHOLDER
from spanlock.run.privacy.shapes import Text

_LONG = 200
# Every repeat here has a bound, so that no text takes more than linear time.
_QUOTE = r"""(?:\\{0,7}["']|&quot;)"""
_NAME_BEFORE = re.compile(r"[\w.-]{0,80}", re.ASCII)
_NAME_AFTER = re.compile(r"[\w-]{0,40}", re.ASCII)
_ESCAPE = re.compile(r"(?<=\\)[nrt]|(?<=\\)u00[0-9a-f]{2}|(?<=%)[0-9A-F]{2}|(?<=\[)\d{1,2}m")
_COLOUR = r"(?:\x1b\[[\d;]{0,12}m){0,2}"
_LINK = re.compile(
    # A name and a value that are two attributes, or two lines of YAML.
    rf"(?P<sibling>{_QUOTE}?(?:[,\s]|\\{{1,4}}n){{1,40}}{_QUOTE}?[vV]alue{_QUOTE}? ?[:=] ?)"
    rf"|(?P<call>\((?={_QUOTE})| ?= ?\({_QUOTE}[^\s,]{{1,100}}, ?(?={_QUOTE}))"
    rf"|(?P<sign>{_QUOTE}?[\]*`]{{0,2}}{_COLOUR}[ \t]{{0,40}}"
    r"(?:(?:for [^\s:]{1,60}|provided)?[:\N{FULLWIDTH COLON}]"
    r"(?: [|>][+-]?\s{1,40}| ?(?:str|string) ?=)?"
    r"(?![:=])|=>|:=|=(?!=)|%3[dD]|\|(?= ))"
    rf"(?:\*\*(?= ))?[ \t]{{0,40}}{_COLOUR})"
    rf"|(?P<element>(?:{_QUOTE}|</key>\s{{0,40}}<string|\s[^<>]{{1,200}})?>\s{{0,40}}(?:<!\[CDATA\[)?)"
    rf"|(?P<pair>{_QUOTE}, {{0,2}}(?=b?{_QUOTE}))"
    r"|(?P<prose> (?:is|was|to):? )"
    r"|(?P<space>[ \t]{1,40})"
)
_QUOTED = re.compile(
    r"""(?:Secret\w{0,8}\(|[bruf]|\[(?=\\*["']))?(\\{0,7})(["'`])"""
    r"""([^\n]{0,4000}?)(?<!\\)\1\2"""
)
_IN_HTML = re.compile(r"()(&quot;)([^\n]{0,4000}?)&quot;")
_BARE = re.compile(r"""[^\s"'`<>\x1b]{1,4000}""")
_NEXT_FIELD = re.compile(r"[&;,][\w .%-]{1,40}=|%26|\\(?:[nrtu\\]|$)")
_ELEMENT = re.compile(r"([^<\n]{1,4000}?)\s{0,40}(?:</|\]\]>)")
_REST_OF_LINE = re.compile(r"""(?:(?!\\[nr"'])(?:="[^\s";]{0,4000}"|[^\r\n"'])){1,4000}""")
_ENDS_A_LINE = re.compile(r"[ \t]{0,40}(?:\r?\n|\\[nr]|$|#)")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Z_]+|[(\[{|>!&*].*")
_CALL = re.compile(r"[a-z_][a-z_.\d]*[(\[]|\w+\($")
_NO_PASSWORD = re.compile(
    r"(?i)str|string|text|bytes|int|bool(?:ean)?|any|optional|required|secretstr|yes|no|\w*_\w*"
)
_SCHEME = re.compile(r"(?i)[a-z][\w-]{1,30} +(?=\S)")
_PARAMETER = re.compile(r"""([\w.-]{1,80})=\\*"?([^\s;,"\\]+)""")
_SESSION = re.compile(r"(?i)sess|token|auth|csrf|xsrf|sid|jwt|secret|key|login")
_COOKIE_ATTRIBUTE = re.compile(r"(?i)path|domain|expires|max-age|samesite")

_ARGUMENT = rf"""{_QUOTE}?([^\s"'\\]{{1,200}})"""
_OPTIONS = r"[^\n|;&]{0,300}?"
_COMMANDS = [  # Their passwords follow an option that has no name.
    re.compile(command + _ARGUMENT)
    for command in (
        rf"""curl{_OPTIONS} (?:-[uU] ?|--(?:proxy-)?user[ =]){_QUOTE}?[^\s:"']{{0,100}}:""",
        rf"mysql{_OPTIONS} -p",
        rf"curl{_OPTIONS} -b {_QUOTE}?[\w.-]{{1,80}}=",
        r"sshpass -p ?",
        rf" login(?= ){_OPTIONS} -p (?!\d+\b)",
        rf"redis-cli{_OPTIONS} -a ",
        rf"mongo(?:sh|dump|restore)?(?= ){_OPTIONS} -p ",
    )
]
_SHORT_OPTION = re.compile(rb"-(?<= -)(?:[uUpab]|-user|-proxy-user)")
_BEFORE_A_HOST = [
    re.compile(r":(?<=\w:)([^\s:]{1,200})@tcp\("),
    re.compile(r"oracle:\w{1,9}:\w{1,100}/([^\s@]{1,200})@"),
]
_IN_SQL = re.compile(rf"IDENTIFIED (?:WITH \w+ )?BY (?={_QUOTE}){_ARGUMENT}")
_AFTER_A_SCHEME = re.compile(
    r"(?<=[Bb]earer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,4000}(?<!\.)=*"
    r"|(?<=Basic )(?=\S{0,200}[\d+/=]|.[a-z]{0,200}[A-Z])[A-Za-z0-9+/]{12,4000}=*",
    re.ASCII,
)

# Read backwards, a name begins with the sign that follows it, and a scan for one character is
# cheap. So is a translation that makes all signs one, and all letters small.
_PLAIN = bytes.maketrans(
    b"=>%|('`" + ascii_uppercase.encode(), b':::::""' + ascii_lowercase.encode()
)
_NAME = rf"(?:(?:\d{{1,4}}|{FORMS[::-1]})[_-]?){{0,2}}(?:{ENDINGS[::-1]})"
_GAP = r'(?:[ \t"\\\]*]|m[\d;]{0,12}\[\x1b){0,48}'
_FILLER = r'(?:;touq&|dedivorp |yek/<|eulav[\s,"\\n]{1,48}?)?'
_READ_BACKWARDS = [
    (b":", re.compile(rf":{_GAP}{_FILLER}({_NAME})".encode())),
    (b'"', re.compile(rf',"\\{{0,7}}({_NAME})'.encode())),  # The first of a pair.
    (b"drowssap", re.compile(rb"w(?<=(d)row)ssap")),
]
_TAG = re.compile(rb"<[\w:]{1,60}(?= )")
_OPTION = re.compile(rb"--[\w-]{2,60}")
_BEFORE_A_WORD = re.compile(
    r"(?i)(?:key|token|secret|pass\w{0,6})(?= (?:(?:is|was|to):? )?['\"]?$)"
)


def _name_places(text: Text) -> Iterator[int]:
    """A place inside each name that may mark a value."""
    backwards = text.narrow.translate(_PLAIN)[::-1]
    for sign, scan in _READ_BACKWARDS:
        for found in scan.finditer(backwards) if sign in backwards else ():
            yield len(backwards) - found.start(1)
    for scan, is_there in ((_TAG, b"<" in text.narrow), (_OPTION, text.has_dashes)):
        for found in scan.finditer(text.narrow) if is_there else ():
            yield found.end()
    for start, _ in text.long_words:
        if before := _BEFORE_A_WORD.search(text.whole, max(start - 20, 0), start):
            yield before.end()


def _matched(pattern: re.Pattern[str], text: str, at: int) -> str:
    return found[0] if (found := pattern.match(text, at)) else ""


def named_in(scanned: Text) -> list[Secret]:
    text, words = scanned.whole, scanned.long_words
    idioms = [_IN_SQL] if b"IDENTIFIED " in scanned.narrow else []
    idioms += _BEFORE_A_HOST if b"@" in scanned.narrow else ()
    idioms += _COMMANDS if _SHORT_OPTION.search(scanned.narrow) else ()
    values = [value for idiom in idioms for value in idiom.findall(text)]
    values += [_matched(_AFTER_A_SCHEME, text, start) for start, _ in words]
    found = [Secret(value, "password") for value in values if value and not is_a_stand_in(value)]
    reach: dict[str, int] = {}
    for at in sorted(set(_name_places(scanned))):
        start = at - len(_matched(_NAME_BEFORE, text[max(at - 80, 0) : at][::-1], 0))
        start += len(_matched(_ESCAPE, text, start))
        end = at + len(_matched(_NAME_AFTER, text, at))
        if start >= reach.get(name := text[start:end], 0) and (kind := secret_kind_of(name)):
            found += _after_name(text, start, end, kind, reach)
    return [secret for secret in found if len(secret.value) >= SHORTEST_IN_TEXT]


def _after_name(
    text: str, start: int, end: int, kind: SecretKind, reach: dict[str, int]
) -> list[Secret]:
    """`reach` has the end of a name's last long value, so that no text is read again and again."""
    if not (link := _LINK.match(text, end)):
        return []
    name, before, at = text[start:end], text[max(start - 12, 0) : start], link.end()
    how, is_option = link.lastgroup, name.startswith("--")
    in_an_address = how == "sign" and before.endswith(("?", "&", "&amp;", "u0026", "%26", "%3F"))
    if how == "call" and link[0] == "(" and not name.rpartition(".")[2].startswith("set"):
        return []
    if kind is SecretKind.IN_AN_ADDRESS:
        if not (in_an_address or (name.lower() == "key" and before.lower().endswith("api "))):
            return []
        kind = SecretKind.MAYBE
    if how == "element":
        inside = None if before.endswith("</") else _ELEMENT.match(text, at)
        return secrets_under(name, kind, inside[1]) if inside else []
    quoted = _QUOTED.match(text, at) or _IN_HTML.match(text, at)
    if quoted and (how in ("sign", "sibling") or is_option):
        return secrets_under(name, kind, quoted[3])
    if kind in (SecretKind.AUTHORIZATION, SecretKind.COOKIES):
        line = quoted[3] if quoted else _matched(_REST_OF_LINE, text, at)
        reach[name] = at + len(line) if len(line) > _LONG else 0
        return [] if how in ("prose", "space") and not is_option else _in_header(name, kind, line)
    value = quoted[3] if quoted else _bare_value(text, at)
    reach[name] = at + len(value) if len(value) > _LONG else 0
    if not is_secret(name, kind, value) or PLACEHOLDER.match(value):
        return []
    is_set = link[0] == "=" and (name.isupper() or in_an_address or before.endswith(";"))
    if not quoted and _is_code(value, is_set):
        return []
    is_password = kind is SecretKind.PASSWORD
    if looks_issued(value) or is_set or (is_option and value[0] != "-" and not value.isupper()):
        is_one = True
    elif how == "space":  # As in a .netrc file, or in SQL.
        is_one = is_password and (is_no_word(value, 6) or bool(quoted and name.isupper()))
    elif how in ("pair", "prose", "call"):
        is_one = is_no_word(value, 6) or bool(quoted and is_password and how != "pair")
    else:  # A plain word counts only on a line of its own, as in YAML.
        is_first = not before.rpartition("\n")[2].rpartition("\\n")[2].strip(" \t-")
        is_alone = is_first and bool(_ENDS_A_LINE.match(text, at + len(value)))
        is_one = is_no_word(value, 0) or (is_alone and is_password and _is_a_word(value))
    return [Secret(value, name.lstrip("-"))] if is_one else []


def _is_code(value: str, is_set: bool) -> bool:
    """Such as `self.password`, `PASSWORD` or `read_key(1)`."""
    may_be = not is_set and not looks_issued(value)
    return bool(_CALL.match(value) or (may_be and _CODE.fullmatch(value)))


def _bare_value(text: str, at: int) -> str:
    end = at + len(_matched(_BARE, text, at))
    following = _NEXT_FIELD.search(text, at, end + 40 * text.startswith(" ", end))
    return text[at : min(following.start(), end) if following else end].rstrip(".,;:)]}")


def is_no_word(value: str, shortest: int) -> bool:
    return len(value) >= shortest and " " not in value and bool(re.search(r"[\d@!#$%^&*+]", value))


def _is_a_word(value: str) -> bool:
    return not _NO_PASSWORD.fullmatch(value) and secret_kind_of(value) is None


def secrets_under(name: str, kind: SecretKind, value: str) -> list[Secret]:
    """For a value that surely belongs to the name."""
    if kind in (SecretKind.AUTHORIZATION, SecretKind.COOKIES):
        return _in_header(name, kind, value)
    is_one = is_secret(name, kind, value) and len(value) >= SHORTEST_IN_TEXT
    return [Secret(value, name.lstrip("-"))] if is_one else []


def _in_header(name: str, kind: SecretKind, line: str) -> list[Secret]:
    """Its scheme and the names of its cookies are kept, as code may act on them."""
    pairs = _PARAMETER.findall(line)
    if kind is SecretKind.COOKIES:
        values = [
            value
            for key, value in pairs
            if not _COOKIE_ATTRIBUTE.fullmatch(key) and is_a_session(key, value)
        ]
        values += [line] if "=" not in line and looks_issued(line) else []
    else:
        token = line.removeprefix(scheme := _matched(_SCHEME, line, 0)).partition(" ")[0]
        is_known = (
            scheme.lower() in ("bearer ", "basic ", "token ") and token == line[len(scheme) :]
        )
        if re.match(r"[\w-]+=[^=]", token):
            values = [value for _, value in pairs if looks_issued(value)]
        else:
            values = [token] * (is_known or looks_issued(token) or is_no_word(token, 8))
    values = [one for one in values if len(one) >= SHORTEST_IN_TEXT and not _CALL.match(one)]
    return [Secret(value, name) for value in values if not is_a_stand_in(value)]


def is_a_session(cookie: str, value: str) -> bool:
    return looks_issued(value) or (bool(_SESSION.search(cookie)) and is_no_word(value, 6))
