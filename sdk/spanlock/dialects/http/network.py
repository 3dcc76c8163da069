"""An exchange with anything but a provider: what is compared of it, and what is kept for replay.

Credentials are left out of what is compared. Those that could turn up elsewhere in the run, as in
a response that echoes one, are handed to the scrubber.
"""

import re
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from msgspec.structs import replace

from spanlock.dialects.call import Call
from spanlock.dialects.http import bodies
from spanlock.dialects.http.credentials import unsigned, unsigned_query
from spanlock.dialects.http.keys import SHORTEST_KEY, Keys
from spanlock.protocols import json_rpc
from spanlock.protocols.traffic import LOOKUP, address_of, host_name, is_made_once, needs_a_lookup
from spanlock.run.canonical import Json, NotJsonError, as_data
from spanlock.run.content import Content, content_of
from spanlock.run.http import INSTRUMENTOR, NETWORK, Http, Reply, Request, Response, json_body
from spanlock.run.lookup import dig
from spanlock.run.privacy.credentials import hides
from spanlock.run.privacy.names import secret_kind_of
from spanlock.run.privacy.placeholders import PLACEHOLDER, UNKNOWN, placeholder

_COMPARED_HEADER = re.compile(
    r"accept-language|range|if-match|prefer|soapaction|x-amz-target|x-http-method-override"
    r"|(?!.*(?:sdk|client|package|runtime|protocol|stainless)).*-version"
    r"|.*(?:tenant|dry-?run|-account|on-behalf-of|impersonate-user|act-as)(?:-id)?|sudo"
    r"|(?:.*-)?(?:user|customer|org|organi[sz]ation|workspace|project|team|store|shop|company)-id"
    # Stores of files take much of a call's arguments as headers.
    r"|x-(?:amz|goog|ms)-(?:acl|copy-source|meta-.*|grant-.*|tagging|storage-class|access-tier"
    r"|invocation-type)|dropbox-api-(?:arg|select-user|path-root)|destination|overwrite|depth"
    r"|content-(?:range|disposition|profile)|accept-profile"
)
# Words that mark an `x-` header as a library's own, or as new with each request or machine.
_BOOKKEEPING = re.compile(
    r"(?:^|-)(?:amzn?|goog|ms|fern|stainless|b3|datadog|sentry|sdk|lib|client|app(?:lication)?"
    r"|package|runtime|framework|integration|source|origin|(?:user)?agent|lang(?:uage)?|python"
    r"|os|platform|arch|opaque|host(?:name)?|machine|device|instance|process|pid|worker|thread"
    r"|ip|forwarded|anonymous"
    r"|req(?:uest)?|trace|span|parent|correlation|session|conversation|run|transaction|message"
    r"|event|call|invocation|activity|operation|execution|job|task|upload|connection|seq(?:uence)?"
    r"|retry|retries|attempt|timeout|deadline|time(?:stamp)?|ts|date|expires|nonce|sig(?:nature)?"
    r"|sign|hash|checksum|crc32c?|digest|csrf|xsrf|pin|otp|version|protocol)(?:-|$)"
)
_SECRET_HEADER = re.compile(r"(?!.*idempot).*(?:auth(?:orization)?|key|token|secret|password)")
_FRAMING_HEADER = re.compile(
    r"content-(?:length|encoding|md5)|transfer-encoding|connection|keep-alive"
)
# These are matched without case, `_` or `-`.
_KEY_FIELD = re.compile(
    r".*(?:api|access|subscription|secret|auth|app|client|consumer|license)(?:key|token|secret)"
    r"|(?:refresh|id|session|private|security|bearer)token|appid|secret"
)
_SECRET_IN_A_QUERY = re.compile(
    r"password|passwd|pwd|auth|jwt|crumb|oauth(?:token|nonce|timestamp|signature)"
)
_AMBIGUOUS_FIELD = re.compile(r"key|token|sessionid")
_SECRET_IN_TEXT = re.compile(
    r"""(?:"|<|^|&)((?:access|refresh|id|session|auth)?_?token|jwt|secret_?access_?key"""
    r"""|client_?secret|api_?key)(?:"\s*:\s*"|>|=)((?:[\w.~+/=%:|-]|\\/)+)(?=["<&]|$)""",
    re.I,
)
_END_OF_A_SECRETS_NAME = re.compile(r'(?:token|jwt|secret|key)[">=]')  # Far cheaper to look for.
_SESSION_COOKIE = re.compile(r"sess|token|auth|csrf|xsrf|sid|jwt|secret|key", re.I)
_EXPIRY = re.compile(r"\s*(?:expires|max-age)=", re.I)
_LONGEST_ARGUMENT = 40
_A_KEY = "<key>"
"""Not its variable's name: where there are no real keys, several variables hold one dummy."""


def read_request(request: Request, known: Container[tuple[str, str]]) -> Call:
    """`known` has each host with the fields in which a recording of it had credentials."""
    address = urlsplit(request.url)
    host = host_name(address.hostname or "")
    if host != "localhost" and not needs_a_lookup(host) and "host" in request.headers:
        # A tool that has checked an address sends to that, which is another each time.
        host = host_name(urlsplit(f"//{request.headers['host']}").hostname or host)
    fields = _Fields(request, host, known)
    port = "" if host == "localhost" or address.port in (None, 80, 443) else f":{address.port}"
    sent: dict[str, Json] = {
        "method": request.method,
        "url": f"{address.scheme}://{host}{port}{fields.path(address.path or '/')}",
    }
    query = address.query and fields.kept("query", _grouped(unsigned_query(address.query)))
    if not (is_optional := is_made_once(request)):
        others = {"query": query, "headers": _compared_headers(request)}
        sent |= {name: value for name, value in others.items() if value}
        if (body := _body(request)) is not None:
            sent["body"] = fields.kept("body", body)
    http = Http(
        NETWORK,
        request=content_of(sent),
        address=address_of(request.url),
        credentials=tuple(fields.left_out),
        is_optional=is_optional,
    )
    return Call(
        trace_id="", span_id="", parent_id="", start=0, end=0, instrumentor=INSTRUMENTOR,
        span_name="", kind="exchange", name=host, http=http, is_safe=request.method == "GET",
        secrets=(*fields.secrets, *_header_secrets(request.headers)),
    )  # fmt: skip


def read_response(
    call: Call, request: Request, keys: Keys, response: Response, issuer: str
) -> None:
    assert call.http is not None
    if (
        response.status in (0, 202)
        and not response.exception
        and json_rpc.is_only_acknowledged(request)
    ):
        response = Response(202)
    secrets = list(call.secrets)
    headers = _kept_headers(request, response, secrets)
    named = dict(headers)
    content_type, ending = named.get("content-type", ""), response.ending
    body = response.body or b""
    for secret in secrets:  # The scrubber cannot see into what is not text.
        body = body.replace(secret.encode(), placeholder(secret).encode())
    text, encoding = bodies.kept_text(body, content_type, ending)
    shown = text
    if encoding == "text":
        text, shown = _without_secrets(unsigned(text), secrets, is_token=call.http.is_optional)
    data = bodies.response_data(shown, encoding, content_type)
    if message_id := json_rpc.id_of(json_body(request)):
        headers.append([json_rpc.ID, message_id])
        data = json_rpc.compared(data)
        is_answered = ending == "abandoned" and data  # Its client need not wait for the end.
        ending = "whole" if is_answered else ending
    reply = Reply(
        response.status,
        Content(headers) if headers else None,
        Content(text) if text else None,
        encoding,
        ending,
        response.exception,
        {} if call.http.is_optional else keys,
    )
    is_left = ending in ("abandoned", "cancelled")
    call.error = bodies.failure_of(reply)
    got = {
        "status": reply.status,
        "body": None if is_left or call.http.is_optional else data,
        "ending": bodies.FAILURES.get(ending) if reply.failed else None,
    }
    compared = content_of({key: item for key, item in got.items() if item not in (None, "")})
    call.http = replace(call.http, response=compared, replies=(reply,), is_partial=is_left)
    call.is_pending = bodies.is_pending(data) and ending == "whole"
    call.attempts, call.secrets = (issuer,), tuple(secrets)


def addresses_in(http: Http) -> list[str] | None:
    """What a look-up found. None for any other exchange, and where the bundle does not show it."""
    if not (http.is_optional and http.request and dig(http.request.data, "method") == LOOKUP):
        return None
    if (body := http.replies[-1].body) is None:
        return []
    return dig(as_data(body.value), "addresses") if body.readable else None


def looks_secret(value: str) -> bool:
    """Whether it can be replaced wherever it occurs, since no word could be taken for it."""
    has_digit = any(map(str.isdigit, value)) and not value.isdigit()
    return len(value) >= (SHORTEST_KEY if has_digit else 12) and " " not in value


class _Fields:
    """Takes the credentials out of one request."""

    def __init__(self, request: Request, host: str, known: Container[tuple[str, str]]) -> None:
        self._variables = request.secrets
        self._host = host
        self._known = known
        self.left_out: list[str] = []
        self.secrets: list[str] = []

    def path(self, path: str) -> str:
        """A stand-in key may be too short to look for, unless it is a whole segment."""
        plain = (self._labelled(unquote(one, errors="backslashreplace")) for one in path.split("/"))
        # To a server, `a%2Fb` is not `a/b`.
        path = "/".join(one.replace("%", "%25").replace("/", "%2F") for one in plain)
        segments, names = self._labelled(path).split("/"), self._variables
        return "/".join(_A_KEY if one in names else one for one in segments)

    def kept(self, where: str, data: Json) -> Json:
        if not isinstance(data, dict):
            return bodies.with_texts(data, self._labelled)
        kept = {}
        for name, value in data.items():
            folded = name.lower().replace("_", "").replace("-", "")
            if self._is_credential(where, name, folded, value):
                self.left_out.append(f"{where}.{name}")
                self._note(value)
            else:
                kept[name] = value
        return bodies.with_texts(kept, self._labelled) if self._variables else kept

    def _is_credential(self, where: str, name: str, folded: str, value: Json) -> bool:
        if (self._host, f"{where}.{name}") in self._known:
            return True
        if not isinstance(value, str):
            return False
        if _KEY_FIELD.fullmatch(folded) or (value in self._variables and looks_secret(value)):
            return True
        if where != "query":
            return False
        is_random = len(value) >= 16 or re.search("secret|token|key", value, re.I)
        return bool(
            _SECRET_IN_A_QUERY.fullmatch(folded)
            or (_AMBIGUOUS_FIELD.fullmatch(folded) and looks_secret(value) and is_random)
        )

    def _labelled(self, text: str) -> str:
        for value in self._variables:
            if len(value) >= SHORTEST_KEY and value in text:
                self._note(value)
                text = text.replace(value, _A_KEY)
        return text

    def _note(self, value: Json) -> None:
        if isinstance(value, str) and looks_secret(value):
            self.secrets += {value, quote(value, safe="")}


def _grouped(query: str) -> dict[str, Json]:
    values: dict[str, list[str]] = {}
    for name, value in parse_qsl(query, keep_blank_values=True, errors="backslashreplace"):
        values.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in values.items()}


def _body(request: Request) -> Json:
    body, content_type = request.body or b"", request.headers.get("content-type", "")
    if (data := json_body(request)) is not None:
        with suppress(NotJsonError):
            content_of(data)
            return json_rpc.compared(data) if json_rpc.is_a_message(data) else data
    if body and not content_type.startswith("multipart/"):
        text, encoding = bodies.kept_text(body, "")
        if encoding == "text":
            is_form = "x-www-form-urlencoded" in content_type and "=" in text
            return _grouped(text) if is_form else text
    return bodies.request_data(body, content_type)


def _compared_headers(request: Request) -> dict[str, str]:
    """The usual values of the last two go without saying."""
    headers = request.headers
    kept = {name: unsigned(value) for name, value in headers.items() if _is_compared(name)}
    kept |= {
        name: value for name, value in headers.items() if _is_an_argument(name, value, request)
    }
    kept |= {name: "<any>" for name in headers if "idempotency" in name}  # Its value is random.
    if "*/*" not in (accepted := headers.get("accept", "*/*")):
        kept["accept"] = accepted
    # A form and a JSON object are read alike, so only this tells them apart.
    sent_as = headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.body and sent_as != "application/json":
        kept["content-type"] = sent_as or "(none)"
    return kept


def _is_an_argument(header: str, value: str, request: Request) -> bool:
    """A header of the application's own, such as `X-Branch`. A long value may be a credential."""
    if not _is_own(header) or value in request.secrets:
        return False
    return header.endswith("-id") or not (looks_secret(value) or len(value) > _LONGEST_ARGUMENT)


@lru_cache(maxsize=1024)
def _is_own(header: str) -> bool:
    is_a_credential = _is_secret(header) or secret_kind_of(header) or header.endswith("-access")
    return header.startswith("x-") and not (is_a_credential or _BOOKKEEPING.search(header))


@lru_cache(maxsize=1024)
def _is_compared(header: str) -> bool:
    return bool(_COMPARED_HEADER.fullmatch(header))


@lru_cache(maxsize=1024)
def _is_secret(header: str) -> bool:
    return bool(_SECRET_HEADER.fullmatch(header))


def _header_secrets(headers: Mapping[str, str]) -> list[str]:
    values = [value.rpartition(" ")[2] for name, value in headers.items() if _is_secret(name)]
    cookies = (cookie.strip().partition("=") for cookie in headers.get("cookie", "").split(";"))
    values += [value for name, _, value in cookies if _is_a_session(name, value)]
    return [*filter(looks_secret, values)]


def _is_a_session(name: str, value: str) -> bool:
    return looks_secret(value) and (len(value) >= 16 or bool(_SESSION_COOKIE.search(name)))


def _kept_headers(request: Request, response: Response, secrets: list[str]) -> list[list[str]]:
    kept = []
    for name, value in response.headers:
        if name == "set-cookie":
            value = _cookie(value, secrets)
        elif _is_secret(name) and not re.search("page|next|continuation", name):
            secrets += filter(looks_secret, [value])
            value = _stand_in(value, secrets)
        elif _FRAMING_HEADER.fullmatch(name) and (request.method, name) != (
            "HEAD",
            "content-length",
        ):
            continue
        kept.append([name, unsigned(value)])
    return kept


def _cookie(header: str, secrets: list[str]) -> str:
    """Its expiry would have passed by the time of a replay, so it gets a short one from then."""
    pair, *attributes = header.split(";")
    name, _, value = pair.partition("=")
    if not (value := value.strip('" ')):  # The server takes it back.
        return header
    secrets += [value] if _is_a_session(name, value) else []
    kept = (" Max-Age=600" if _EXPIRY.match(attribute) else attribute for attribute in attributes)
    return ";".join([f"{name}={_stand_in(value, secrets)}", *dict.fromkeys(kept)])


def _stand_in(value: str, secrets: list[str]) -> str:
    """The scrubber turns a known secret's hash into the run's own placeholder for it."""
    return placeholder(value) if value in secrets or PLACEHOLDER.fullmatch(value) else UNKNOWN


def _without_secrets(text: str, secrets: list[str], *, is_token: bool) -> tuple[str, str]:
    """A body as it is kept, and as it is compared: a new session has new tokens."""

    def replaced(found: re.Match[str], *, keep: bool) -> str:
        value = found[2].replace("\\/", "/")
        is_known = hides(found[1], value) or PLACEHOLDER.fullmatch(value)
        if not (is_token or is_known or (looks_secret(value) and len(value) >= 16)):
            return found[0]
        secrets.extend(filter(looks_secret, [value] if keep else []))
        return found[0].removesuffix(found[2]) + (_stand_in(value, secrets) if keep else "scrubbed")

    if is_token and text.strip() and not re.search(r"[\s{<=]", text.strip()):
        secrets += filter(looks_secret, [text.strip()])
        return _stand_in(text.strip(), secrets), ""  # The token is all that came.
    if not _END_OF_A_SECRETS_NAME.search(text.lower()):
        return text, text
    kept, compared = (
        _SECRET_IN_TEXT.sub(partial(replaced, keep=keep), text) for keep in (True, False)
    )
    return kept, compared
