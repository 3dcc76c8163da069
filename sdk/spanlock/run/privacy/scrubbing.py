"""Scrubbing: taking secrets out of a run's content, before anything is written or printed."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from spanlock.errors import SpanlockError
from spanlock.run.bodies import documents
from spanlock.run.canonical import Json
from spanlock.run.content import Content, content_of
from spanlock.run.http import Reply
from spanlock.run.key import Key, user_key
from spanlock.run.paths import Path
from spanlock.run.places import ANSWER, REPLY, Place, Within, http_place, selects
from spanlock.run.privacy.fields import SHORTEST_IN_TEXT, Secret, folded
from spanlock.run.privacy.names import secret_kind_of
from spanlock.run.privacy.placeholders import (
    APART,
    PLACEHOLDER,
    SERIES,
    could_be_guessed,
    numbered,
    placeholder,
    series_in,
    unnumbered,
)
from spanlock.run.privacy.renaming import Renamer, names_in
from spanlock.run.privacy.replies import BodyScrubber
from spanlock.run.privacy.screen import screen_for
from spanlock.run.privacy.secrets import Replacer
from spanlock.run.rewriting import ContentLister, Inventory, Rewriter
from spanlock.run.run import Run, changed, rehashed, reworded, with_manifest, without_wire
from spanlock.run.scheme import CURRENT, FIRST, UNNAMED, Scheme
from spanlock.run.step import ModelCall, Step, copy_with

Transform: TypeAlias = Callable[[str], str]
_HOOK = "transform:"
_PLAIN_WORD = re.compile("[a-z]{1,11}")


@dataclass(frozen=True)
class ScrubRules:
    fields: tuple[str, ...] = ()
    """Keys at any depth, or paths."""
    hooks: tuple[Transform, ...] = ()

    def described(self) -> list[str]:
        hooks = [f"{_HOOK}{getattr(hook, '__name__', 'hook')}" for hook in self.hooks]
        return [*sorted(self.fields), *hooks]


def named_fields(described: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in described if not name.startswith(_HOOK))


def scrubbed(run: Run, rules: ScrubRules, secrets: Iterable[str] = ()) -> Run:
    """`secrets` are known to be so from where they were seen, such as in a header."""
    return _hashed(scrubbed_for_sealing(run, rules, secrets))


def scrubbed_for_sealing(run: Run, rules: ScrubRules, secrets: Iterable[str] = ()) -> Run:
    """It may lack a content hash, as sealing makes another."""
    return Scrubbing(run, rules, tuple(secrets), _new_scheme()).run


def scrubbed_afresh(run: Run, rules: ScrubRules) -> Run:
    """A bundle was scrubbed by the settings of its day. It keeps its scheme."""
    if set(rules.described()) <= set(run.manifest.scrubbed) or run.manifest.content == "redacted":
        return run
    return _hashed(Scrubbing(run, rules, (), _scheme_to_go_on_with(run)).run)


def scheme_of(run: Run) -> Scheme:
    """Its manifest does not know of an answer or an assertion that was added since."""
    return run.scrub.scheme if isinstance(run.scrub, Scrubbing) else run.manifest.scheme


def scrubbed_like(run: Run, other: Run | None) -> Run:
    """The run as the other's scheme has it, if it was made here and so can be scrubbed again."""
    if other is None or not isinstance(scrubbing := run.scrub, Scrubbing) or not scrubbing.is_new:
        return run
    ours, theirs = scrubbing.scheme, scheme_of(other)
    if ours.version == theirs.version and (ours.key_id == theirs.key_id or not theirs.placeholders):
        return run
    require_scrub_key(other)
    return scrubbing.again(run, Scheme(version=theirs.version, key_id=theirs.key_id))


def is_fresh(run: Run) -> bool:
    """Whether what is added to the run is scrubbed by one that knows the run's secrets."""
    return isinstance(run.scrub, Scrubbing) and run.scrub.is_new


def scrubber_for(run: Run, rules: ScrubRules) -> "Scrubber":
    """For values that are to be compared with the run's, or added to a stored one."""
    return Scrubber(rules, _scheme_to_go_on_with(run), run.origin)


def with_scrubber(run: Run, rules: ScrubRules) -> Run:
    """For what is added to it. One that scrubbed it here is best, as it knows the run's numbers."""
    if isinstance(run.scrub, Scrubbing) and run.scrub.rules == rules:
        return run
    return changed(run, scrub=scrubber_for(run, rules).clean)


def _scheme_to_go_on_with(run: Run) -> Scheme:
    scheme = scheme_of(run)
    return scheme if scheme.placeholders or scheme.version == FIRST else _new_scheme()


def require_scrub_key(run: Run) -> None:
    if (scheme := scheme_of(run)).placeholders:
        _key_of(scheme, run.origin)


def _key_of(scheme: Scheme, origin: str | None) -> Key | None:
    key = user_key() if scheme.key_id else None
    if (key and key.id) != scheme.key_id:
        raise SpanlockError(
            f"{origin or 'The run'} has placeholders that were made with a key, and SPANLOCK_KEY "
            f"is {'another' if key else 'not set'}. Set it to the key that the bundle was recorded "
            "with. To change the key, delete the bundle and record it again."
        )
    return key


def _new_scheme() -> Scheme:
    key = user_key()
    return Scheme(version=CURRENT, key_id=key.id if key else None)


def _hashed(run: Run) -> Run:
    return run if run.manifest.content_hash else rehashed(run)


class Scrubbing:
    """A run's scrubber, for what is added to it later. It keeps the run as it was, in memory only,
    because which bundle it will be compared with, and so by which scheme, is not known yet."""

    def __init__(self, raw: Run, rules: ScrubRules, secrets: Sequence[str], scheme: Scheme) -> None:
        self._raw, self.rules, self._secrets = raw, rules, secrets
        self.is_new = not raw.manifest.content_hash
        """Whether it was never scrubbed before."""
        self._added: dict[str, Content] = {}
        """By what each was scrubbed to."""
        self._others: dict[Scheme, Scrubbing] = {}
        self._scrubber = Scrubber(rules, scheme, raw.origin)
        clean = self._scrubber.whole_run(raw, secrets)
        described = tuple(sorted({*raw.manifest.scrubbed, *rules.described()}))
        self._clean = with_manifest(clean, scrubbed=described, scheme=self.scheme)

    @property
    def run(self) -> Run:
        return changed(self._clean, scrub=self)

    @property
    def scheme(self) -> Scheme:
        return self._scrubber.scheme

    def __call__(self, content: Content, place: Place) -> Content:
        if PLACEHOLDER.search(str(content.value)):  # As in an assertion that a bundle hands on.
            self._scrubber.know_plain_hashes()
        clean = self._scrubber.clean(content, place)
        if clean is not content:
            self._added[clean.identity()] = content
        return clean

    def again(self, run: Run, scheme: Scheme) -> Run:
        """`run` is this one, with whatever has been added to it."""
        if scheme not in self._others:
            self._others[scheme] = Scrubbing(self._raw, self.rules, self._secrets, scheme)
        other = self._others[scheme]

        def anew(content: Content, place: Place) -> Content:
            return other(self._added.get(content.identity(), content), place)

        base = other._clean
        if base.manifest.wire and not run.manifest.wire:
            base = without_wire(base)
        is_its_own = run.given_answer is self._clean.given_answer or run.given_answer is None
        answer = (
            base.given_answer if is_its_own else run.given_answer and anew(run.given_answer, ANSWER)
        )
        checks = tuple(check.rewritten(anew) for check in run.manifest.expectations)
        manifest = replace(run.manifest, expectations=checks, scheme=other.scheme)
        moved = changed(run, calls=base.calls, given_answer=answer, manifest=manifest, scrub=other)
        return moved if (base.calls, answer) == (run.calls, run.given_answer) else rehashed(moved)


class Scrubber(Rewriter):
    """A secret that is learned in one place is replaced in every other."""

    def __init__(
        self, rules: ScrubRules, scheme: Scheme | None = None, origin: str | None = None
    ) -> None:
        """`scheme` and `origin` are those of the run that it is to scrub like."""
        super().__init__()
        self._scheme, self._origin = scheme or _new_scheme(), origin
        self._is_first = self._scheme.version == FIRST
        self._hooks = rules.hooks
        keys, self._paths = _keys_and_paths(rules.fields)
        self._screen = screen_for(self._scheme.version, keys)
        self._rules = self._screen.rules
        self._may_screen = not self._paths and "" not in keys  # A screen ignores places.
        self._secrets: dict[str, str] = {}
        """Each with the field that marked it."""
        self._aliases: dict[str, str] = {}
        """By their plain hashes, which an exchange's reader or an older bundle put for them."""
        self.placeholders: dict[str, str] = {}
        """By value, in the order in which they were needed."""
        self._numbered: list[str] = []
        self._series, self._series_seen = APART, set[str]()
        self._has_fields = False
        self._replacers: dict[bool, Replacer | None] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._secrets or self._has_fields or self._hooks)

    @property
    def scheme(self) -> Scheme:
        if not self.placeholders:
            return self._scheme
        return replace(
            self._scheme,
            placeholders=self._scheme.placeholders + len(self.placeholders),
            numbered=tuple(sorted({*self._scheme.numbered, *self._numbered})),
            series=self._series if self._numbered else self._scheme.series,
        )

    def whole_run(self, run: Run, secrets: Sequence[str]) -> Run:
        self._add(Secret(secret, "credential") for secret in secrets)
        self.know_plain_hashes()
        self.learn_run(run)
        self._series = next((one for one in SERIES if one not in self._series_seen), APART)
        run = reworded(run, lambda reason: reason.with_facts(self.label))
        if not self.has_work:
            return run
        clean = self.rewrite(run)
        return clean if self._is_first else Renamer(self.name).renamed(clean)

    def know_plain_hashes(self) -> None:
        """Take the plain hash of each secret that is known so far for that secret."""
        if self._secrets and not self._is_first:
            self._aliases |= {placeholder(one): one for one in self._secrets.keys() - self._aliases}
            self._add(Secret(alias, "") for alias in self._aliases)

    def clean(self, content: Content, place: Place) -> Content:
        self.learn([(form, place) for form in (content, content.exact) if form])
        return self.whole(content, place) if self.has_work else content

    def learn(self, contents: Sequence[tuple[Content, Place]]) -> None:
        if self._may_screen:
            suspects = self._screen.suspects([content for content, _ in contents])
            contents = [item for item in contents if item[0] in suspects] if suspects else ()
        for content, place in contents:
            self.search(content, place)

    def learn_run(self, run: Run) -> None:
        inventory = Inventory(run)
        if not self._may_screen or self._screen.suspects(inventory.values):
            self.learn(ContentLister().new_in(run))
        names = {name for step in run.steps for name in (*step.path, step.error or "")}
        names.update(() if self._is_first else (*names_in(run), *inventory.labels))
        self._add(self._screen.in_names("\n".join(sorted(names))))

    def fields_found(self) -> list[str]:
        """Those that marked a secret which is not a placeholder already."""
        found = (item for item in self._secrets.items() if not PLACEHOLDER.search(item[0]))
        return sorted({self._shown(field) for _, field in found})

    def _shown(self, field: str) -> str:
        return field if field and not self._rules.by_shape(field) else "a token"

    def search(self, content: Content, place: Place) -> None:
        if not content.readable:
            return
        if place is not REPLY:
            self._learn(content.data, place, (), self._naming("", None, place, ()))
        elif isinstance(content.value, str) and (found := documents(content.value)):
            self._learn_by_shape([document.data for document in found])
        elif self._is_first:
            self._learn_by_shape(content.value)
        else:  # Headers, or a body that is plain text.
            self._learn(content.value, REPLY, (), "")

    def content(self, content: Content, place: Place) -> Content:
        if not content.readable:
            return content
        data = content.data
        clean = self._rewritten(data, place, (), self._naming("", None, place, ()))
        if clean == data:
            return content
        was_text = isinstance(content.value, str) and not isinstance(clean, str)
        return content_of(msgspec.json.encode(clean).decode() if was_text else clean)

    def reply(self, reply: Reply, step: Step, model_call: ModelCall | None) -> Reply:
        headers = reply.headers and Content(
            [[name, self._in_text(value)] for name, value in reply.headers.value]
        )
        if reply.body is None or reply.encoding == "base64":
            return replace(reply, headers=headers)
        text = reply.body.value
        if step.kind == "exchange" and reply.body.data is not text:
            body = self.content(reply.body, http_place(step, "response"))
        else:
            before, after = step.model_call, model_call
            scrubber = BodyScrubber(
                self._in_structure,
                lambda value: self.content(Content(value), REPLY).value,
                _changed_outputs(before, after) if before and after else {},
                drops_tokens=before is not after,
            )
            body = Content(scrubber.scrubbed(text))
        return replace(reply, headers=headers, body=body)

    def label(self, text: str) -> str:
        self._add(self._rules.in_label(text))
        return self.name(text)

    def name(self, text: str) -> str:
        """Names are compared as they are, so a number must not set two runs' apart."""
        return str(unnumbered(clean)) if (clean := self._in_structure(text)) != text else text

    def _step(self, step: Step, gives_answer: bool) -> Step:
        if step.kind == "exchange":  # It is named after its path, which may hold a user's value.
            step = copy_with(step, name=self.label(step.name))
        return super()._step(step, gives_answer)

    def _model_call(self, model_call: ModelCall, within: Within) -> ModelCall:
        clean = super()._model_call(model_call, within)
        if model_call.input_tokens or model_call.output_tokens:  # Ids spell out what was scrubbed.
            bare = replace(model_call, input_tokens=None, output_tokens=None)
            bare_clean = replace(clean, input_tokens=None, output_tokens=None)
            if bare.fingerprint() != bare_clean.fingerprint() or model_call.output != clean.output:
                return bare_clean
        return clean

    def _naming(self, key: str, value: Json, place: Place, below: Path) -> str:
        """The name that makes all of this value secret, if there is one."""
        if place.is_a_schema:
            return ""  # A schema's `password` describes the field, and is not one.
        if folded(key) in self._rules.fields.keys or self._rules.hides(key, value):
            return key or UNNAMED
        return next((path for path in self._paths if selects(path, place, below)), "")

    def _add(self, secrets: Iterable[Secret]) -> None:
        for value, field in secrets:
            if value not in self._secrets or (self._secrets[value] and not field):
                self._secrets[value] = field
                self._replacers.clear()

    def _learn_by_shape(self, data: Json) -> None:
        """A response's own keys are the provider's, and may be spelt like a field of the user's."""
        if isinstance(data, dict):
            self._learn(data.get("metadata"), REPLY, (), "")
            data = list(data.values())
        if isinstance(data, list):
            for item in data:
                self._learn_by_shape(item)
        elif isinstance(data, str):
            self._add(self._rules.by_shape(data))

    def _learn(self, data: Json, place: Place, below: Path, named: str) -> None:
        if isinstance(data, dict):
            self._add(self._rules.among(data, place.is_a_schema))
            for key, item in data.items():
                self._add(self._rules.by_shape(key))
                path = (*below, key)
                self._learn(item, place, path, named or self._naming(key, item, place, path))
        elif isinstance(data, list):
            self._add(self._rules.among(data, place.is_a_schema))
            for index, item in enumerate(data):
                self._learn(item, place, (*below, index), named)
        elif _is_value(data):
            text = str(data)
            if "scrubbed_" in text:
                self._series_seen |= series_in(text)
            if named:
                self._has_fields = True
                self._add([Secret(text, named)] * (len(text) >= SHORTEST_IN_TEXT))
                self._add(one for one in self._rules.by_shape(text) if one.value == text)
            elif isinstance(data, str):
                rules = self._rules
                self._add(rules.by_shape(text) if place.is_a_schema else rules.in_text(text))

    def _rewritten(self, data: Json, place: Place, below: Path, named: str) -> Json:
        if isinstance(data, dict):
            paths = {key: (*below, key) for key in data}
            return {
                self._in_structure(key): self._rewritten(
                    data[key], place, path, named or self._naming(key, data[key], place, path)
                )
                for key, path in paths.items()
            }
        if isinstance(data, list):
            return [
                self._rewritten(item, place, (*below, index), named)
                for index, item in enumerate(data)
            ]
        if _is_value(data) and (named or str(data) in self._secrets):
            return self._placeholder(str(data), named)
        return self._transformed(self._without_secrets(data)) if isinstance(data, str) else data

    def _placeholder(self, secret: str, field: str = "") -> str:
        secret = self._aliases.get(secret, secret)
        if PLACEHOLDER.fullmatch(secret):
            return secret
        if secret not in self.placeholders:
            key, field = _key_of(self._scheme, self._origin), self._secrets.get(secret, field)
            if key or self._is_first or not field or not could_be_guessed(secret):
                self.placeholders[secret] = placeholder(secret, key)
            else:
                self._numbered.append(self._shown(field))
                self.placeholders[secret] = numbered(secret, self._series, len(self._numbered))
        return self.placeholders[secret]

    def _in_text(self, text: str) -> str:
        self._add(self._rules.in_label(text))
        return self._without_secrets(text)

    def _in_structure(self, text: str) -> str:
        """In a key or a name. A password such as `postgres` must not rename `query_postgres`."""
        return self._without_secrets(text, but_for_words=not self._is_first and text.isidentifier())

    def _without_secrets(self, text: str, *, but_for_words: bool = False) -> str:
        if but_for_words not in self._replacers:
            secrets = {
                secret
                for secret, field in self._secrets.items()
                if not (but_for_words and _PLAIN_WORD.fullmatch(secret) and secret_kind_of(field))
            }
            self._replacers[but_for_words] = (
                Replacer(secrets, self._placeholder) if secrets else None
            )
        replacer = self._replacers[but_for_words]
        return replacer.replaced(text) if replacer else text

    def _transformed(self, text: str) -> str:
        for hook in self._hooks:
            try:
                result: object = hook(text)
            except Exception as error:  # Its message may hold the very text that it was to scrub.
                result = error
            if not isinstance(result, str):
                did = "raised" if isinstance(result, Exception) else "returned"
                raise SpanlockError(
                    f"The transform hook {did} {type(result).__name__}, so nothing is written or "
                    "compared. Make it return a string for every string."
                )
            text = result
        return text


@lru_cache(maxsize=16)
def _keys_and_paths(fields: tuple[str, ...]) -> tuple[frozenset[str], list[str]]:
    keys = frozenset(folded(field) for field in fields if "." not in field)
    return keys, [field for field in fields if "." in field]


def _is_value(data: Json) -> bool:
    return data is not None and data != "" and not isinstance(data, bool)


def _changed_outputs(before: ModelCall, after: ModelCall) -> dict[str, Json]:
    olds, news = (
        [part.content for choice in call.output or () for part in choice.parts]
        for call in (before, after)
    )
    return {
        old.fingerprint(): new.value for old, new in zip(olds, news, strict=True) if new is not old
    }
