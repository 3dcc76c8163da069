"""The key of placeholders, and of a redacted bundle's fingerprints."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache

import xxhash

from spanlock.run.content import Content
from spanlock.run.memo import ByDigest


@dataclass(frozen=True)
class Key:
    """What a redacted bundle's fingerprints are keyed with: the user's secret, else a salt."""

    secret: str
    is_salt: bool = False

    def __repr__(self) -> str:
        return f"Key({self.id})"

    def __reduce__(self) -> tuple[type["Key"], tuple[str, bool]]:
        return Key, (self.secret, self.is_salt)  # A hash in progress cannot be pickled.

    @cached_property
    def id(self) -> str:
        return self.sign("key id")[:16]

    @cached_property
    def memory(self) -> "SealCache":
        """What was sealed with this key, in any run."""
        return SealCache()

    @cached_property
    def _keyed_hash(self) -> hashlib.blake2b:
        key = hashlib.blake2b(self.secret.encode("utf-8", "surrogateescape")).digest()
        return hashlib.blake2b(key=key, digest_size=16)

    def sign(self, digest: str) -> str:
        signature = self._keyed_hash.copy()
        signature.update(digest.encode())
        return signature.hexdigest()

    def block_id(self, block: bytes) -> str:
        return self.sign(xxhash.xxh3_128_hexdigest(block))


class SealCache:
    def __init__(self) -> None:
        self.contents = ByDigest[Content]()
        self.keys = ByDigest[str]()


_key = lru_cache(maxsize=4)(Key)


def user_key() -> Key | None:
    secret = os.environ.get("SPANLOCK_KEY")
    return _key(secret) if secret else None
