"""Requests to one backend. Its credentials go nowhere else, and into no message.

Any other scheme, host or port is asked without credentials, and a redirect to another host is
refused. A request may take a minute, and `Retry-After` is honoured for five.
"""

import base64
import json
import os
import re
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin, urlsplit

from spanlock.errors import SpanlockError
from spanlock.otlp.limits import MAX_RECORD_BYTES, record_too_large
from spanlock.run.canonical import Json, parse_json
from spanlock.run.retry_after import retry_after

TIMEOUT = 60.0
"""Seconds for one request, from its start to the last byte."""
_PAUSES = (0.5, 2.0, 8.0, 30.0)
_LONGEST_WAIT = 300
_MOST_REDIRECTS = 5
_TRANSIENT = frozenset({429, 502, 503, 504})
_LOGIN = re.compile(r"log[-_]?in|sign[-_]?in|oauth|sso|saml|authorize|password", re.I)


class NotThereError(SpanlockError):
    """The backend has no such trace, or no such route."""


class WebPageError(NotThereError):
    """Many servers answer an unknown route with their front page."""


class GoneError(SpanlockError):
    """The backend says that it no longer has the trace."""


@dataclass(frozen=True)
class Access:
    """What the user's settings say of one backend."""

    title: str
    how: str
    """The variables to set, in words."""
    url_variables: Sequence[str]
    headers: Mapping[str, str] = field(repr=False)
    default_url: str = ""

    def covers(self, url: str) -> bool:
        named = [os.environ[name] for name in self.url_variables if os.environ.get(name)]
        return origin_of(url) in map(origin_of, named or [self.default_url])


def setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip().strip("\"'") for name in names)), "")


def authorization(token: str = "", user: str = "", password: str = "") -> dict[str, str]:
    if user and password:
        return {
            "Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
        }
    return {"Authorization": f"Bearer {token}"} if token else {}


def origin_of(url: str) -> str:
    try:
        parts = urlsplit(url.strip().strip("\"'"))
        is_usual = parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme))
    except ValueError:
        return ""
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{parts.scheme}://{host}" + ("" if is_usual else f":{parts.port}")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


class Client:
    def __init__(self, base: str, access: Access, on_bytes: Callable[[int], None]) -> None:
        self._base, self._access, self._on_bytes = base.rstrip("/"), access, on_bytes
        self._origin = origin_of(base)
        self._credentials = access.headers if access.covers(base) else {}
        self._open = urllib.request.build_opener(_NoRedirects).open
        self.name = f"{access.title} at {self._origin}"
        if not all(re.fullmatch(r"[ -~]*", "".join(pair)) for pair in self._credentials.items()):
            raise SpanlockError(
                f"The credentials for {access.title} hold a character that is not allowed in an "
                f"HTTP header. Check {access.how}."
            )

    def get(self, path: str, **query: Json) -> dict[str, Json]:
        given = {key: value for key, value in query.items() if value is not None}
        return self._json(f"{path}?{urlencode(given, doseq=True)}".rstrip("?"), None)

    def post(self, path: str, **body: Json) -> dict[str, Json]:
        given = {key: value for key, value in body.items() if value is not None}
        return self._json(path, json.dumps(given).encode())

    def pages(
        self, ask: Callable[[Json], dict[str, Json]], cursor_of: Callable[[dict[str, Json]], Json]
    ) -> Iterator[dict[str, Json]]:
        cursor, seen = None, set()
        while True:
            yield (page := ask(cursor))
            if not (cursor := cursor_of(page)):
                return
            if (mark := hash(str(cursor))) in seen:
                raise SpanlockError(
                    f"{self.name} gives the same page twice. Export a file instead."
                )
            seen.add(mark)

    def _json(self, path: str, body: bytes | None) -> dict[str, Json]:
        data = self._with_retries(self._base + path, body)
        if data.lstrip()[:1] == b"<":
            raise self._web_page(is_login=bool(_LOGIN.search(data.decode(errors="ignore"))))
        try:
            reply = parse_json(data)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise SpanlockError(
                f"{self.name} answered with something other than a JSON object. Check that the "
                "URL is that of a trace's page, or export a file instead."
            )
        return reply

    def _with_retries(self, url: str, body: bytes | None) -> bytes:
        pauses, redirects = [*_PAUSES], 0
        while True:
            try:
                return self._send(url, body)
            except HTTPError as error:
                with error:
                    if 300 <= error.code < 400 and (redirects := redirects + 1) <= _MOST_REDIRECTS:
                        url = self._redirected(url, error.headers.get("Location", ""))
                        continue
                    if error.code not in _TRANSIENT or not pauses:
                        raise self._refusal(error) from None
                    pause, asked = pauses.pop(0), retry_after(error.headers)
                if (asked or 0) > _LONGEST_WAIT:
                    raise SpanlockError(
                        f"{self.name} asks for a wait of {asked:.0f} s. Run the command again then."
                    ) from None
                time.sleep(pause if asked is None else asked)
            except (OSError, HTTPException, UnicodeError) as error:
                raise self._unreachable(getattr(error, "reason", error)) from None

    def _send(self, url: str, body: bytes | None) -> bytes:
        headers = {"Accept": "application/json", "User-Agent": "spanlock", **self._credentials}
        headers |= {"Content-Type": "application/json"} if body else {}
        deadline, data = time.monotonic() + TIMEOUT, bytearray()
        response: HTTPResponse
        with self._open(urllib.request.Request(url, body, headers), timeout=TIMEOUT) as response:
            while chunk := response.read1(1 << 20):
                data += chunk
                self._on_bytes(len(chunk))
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(data) > MAX_RECORD_BYTES:
                    raise record_too_large(f"The reply of {self.name}")
            if response.length:
                raise ConnectionResetError("the reply breaks off")
        return bytes(data)

    def _redirected(self, url: str, location: str) -> str:
        target = urljoin(url, location) if origin_of(location) else ""
        if _LOGIN.search(target.partition("?")[0]):
            raise self._web_page(is_login=True)
        if origin_of(target) != self._origin:
            raise SpanlockError(
                f"{self.name} redirects to {origin_of(target)}, and spanlock follows no redirect "
                "to another host. If the backend has moved, give the trace's URL there."
            )
        return target

    def _web_page(self, *, is_login: bool) -> SpanlockError:
        if is_login:
            return SpanlockError(
                f"{self.name} answered with a login page. {self._how_to_get_in()} If a proxy in "
                "front of it asks for the login, download the trace and import the file."
            )
        return WebPageError(
            f"{self.name} answered with a web page where its API should be. Check that the URL is "
            "that of a trace's page, or export a file instead."
        )

    def _refusal(self, error: HTTPError) -> SpanlockError:
        """The reply's own words are left out, as they may repeat the key."""
        if error.code in (401, 403):
            said = f"{error.headers.get('WWW-Authenticate')} {_start_of(error)}"
            if self._credentials and re.search(r"(?<!or )expired", said, re.I):
                return SpanlockError(
                    f"{self.name} says that the credentials have expired. Renew {self._access.how}."
                )
            return SpanlockError(
                f"{self.name} refused the request with status {error.code}. {self._how_to_get_in()}"
            )
        kinds = {404: NotThereError, 405: NotThereError, 501: NotThereError, 410: GoneError}
        return kinds.get(error.code, SpanlockError)(
            f"{self.name} answered with status {error.code}. Check the URL, or try again later."
        )

    def _how_to_get_in(self) -> str:
        access = self._access
        if self._credentials:
            return f"Check that {access.how} may read this project."
        where = f"set {access.url_variables[0]}={self._origin}"
        if access.headers:
            return (
                "No credentials were sent, as your settings do not name this host. "
                f"If you trust it, {where}."
            )
        return f"Set {access.how}" + ("." if access.covers(self._base) else f", and {where}.")

    def _unreachable(self, cause: object) -> SpanlockError:
        if isinstance(cause, TimeoutError):
            return SpanlockError(
                f"{self.name} did not answer within {TIMEOUT:g} s. Try again later."
            )
        said = cause if isinstance(cause, OSError) else type(cause).__name__
        return SpanlockError(f"Cannot reach {self.name}: {said}. Check the URL and your network.")


def _start_of(error: HTTPError) -> str:
    try:
        return error.read(2000).decode(errors="ignore")
    except (OSError, HTTPException):
        return ""
