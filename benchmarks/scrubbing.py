"""How many forms of credential the default rules catch, and how much ordinary data they change.

    python -m benchmarks.scrubbing [FOLDER...]

The folders hold JSON or JSON Lines, gzipped or not, in which there should be no credential.

A form counts if a fake token is gone from it, and also a fake password where its name is always
secret. A value is a string, number, boolean or null of the JSON.
"""

import gzip
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import credential_forms as forms
from spanlock.run.bodies import documents
from spanlock.run.canonical import as_data
from spanlock.run.content import content_of
from spanlock.run.places import ANSWER
from spanlock.run.privacy.scrubbing import Scrubber, ScrubRules
from spanlock.run.scheme import CURRENT, FIRST, Scheme


def cleaned(value: Any, version: int) -> Any:
    return Scrubber(ScrubRules(), Scheme(version=version)).clean(content_of(value), ANSWER).value


def leaks(version: int) -> list[Any]:
    trials = [(form, (forms.ISSUED, forms.CHOSEN)) for form in forms.WITH_ANY_SECRET]
    return [
        form
        for form, secrets in [*trials, *((form, (forms.ISSUED,)) for form in forms.WITH_A_TOKEN)]
        if any(one in str(cleaned(forms.filled(form, one), version)) for one in secrets)
    ]


def _records(folder: Path) -> Iterator[Any]:
    for path in sorted(folder.rglob("*.json*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for record in data.splitlines() if ".jsonl" in path.suffixes else [data]:
            yield _opened(json.loads(record))


def _opened(value: Any) -> Any:
    """With JSON text and streams' events as data, which is how a run holds them."""
    if isinstance(value := as_data(value), dict):
        return {key: _opened(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("data:", "event:")):
        value = [document.data for document in documents(value)]
    return [*map(_opened, value)] if isinstance(value, list) else value


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, i) for i in value):
            yield from _leaves(item, name)
    else:
        yield key, value


def main() -> None:
    total = len(forms.WITH_ANY_SECRET) + len(forms.WITH_A_TOKEN)
    for version in (FIRST, CURRENT):
        missed = leaks(version)
        changed = [value for value in forms.ORDINARY if cleaned(value, version) != value]
        print(f"Scheme {version}: {total - len(missed)} of {total} forms are scrubbed, and")
        print(f"  {len(changed)} of {len(forms.ORDINARY)} ordinary values that look like them.")
        for folder in map(Path, sys.argv[1:]):
            values, keys = 0, Counter[str]()
            for record in _records(folder):
                pairs = [*zip(_leaves(record), _leaves(cleaned(record, version)), strict=True)]
                values += len(pairs)
                keys.update(key for (key, old), (_, new) in pairs if old != new)
            print(f"  {folder}: {keys.total()} of {values:,} values changed {dict(keys)}")


if __name__ == "__main__":
    main()
