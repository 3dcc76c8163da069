"""A folder on this machine or in an object store, in which a file appears whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spanlock.bundle.files import replace_file
from spanlock.errors import SpanlockError
from spanlock.run.privacy.secrets import without_credentials

_CREDENTIALS = re.compile(r"(?<=://)[^?]*@|\?.*")  # A user, a password or a query may hold them.


def is_uri(location: str) -> bool:
    return "://" in location


class Folder:
    """Names are relative to the folder, with `/` between their parts."""

    def __init__(self, location: str, role: str, advice: str) -> None:
        """An error says "Cannot use `role` `location`", the cause, and then `advice`."""
        from pyarrow import fs

        self._location, self._role, self._advice = location, role, advice
        self.shown = _CREDENTIALS.sub("", location) if is_uri(location) else location
        with self._errors():
            self._files, root = fs.FileSystem.from_uri(
                location if is_uri(location) else Path(location).absolute()
            )
        self._root: str = root.rstrip("/")
        self.local = Path(root) if isinstance(self._files, fs.LocalFileSystem) else None

    def write(self, name: str, data: bytes, *, private: bool = False) -> None:
        if self.local:
            replace_file(self.local / name, data, private=private)
            return
        with self._errors(), self._files.open_output_stream(self._path(name), None) as file:
            file.write(data)

    def settle(self, name: str) -> None:
        """Make a written file's name outlast a power cut, as its content already does."""
        for folder in Path(name).parents if self.local else ():
            with suppress(OSError):  # Windows cannot open a folder, and has no need to.
                descriptor = os.open(Path(self._root or "/", folder), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def read(self, name: str) -> bytes | None:
        with (
            self._errors(),
            suppress(FileNotFoundError),
            self._files.open_input_file(self._path(name)) as file,
        ):
            return bytes(file.read())
        return None

    def delete(self, name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._files.delete_file(self._path(name))

    def names(self, inside: str = "") -> list[str]:
        """Of all files at any depth, sorted. A location that is itself a file has one: ``""``."""
        from pyarrow import fs

        root = self._path(inside)
        with self._errors():
            if self._files.get_file_info(root).is_file:
                return [""]
            entries: list[Any] = self._files.get_file_info(
                fs.FileSelector(root, allow_not_found=True, recursive=True)
            )
        return sorted(entry.path[len(root) + 1 :] for entry in entries if entry.is_file)

    def shown_name(self, name: str) -> str:
        return f"{self.shown.rstrip('/')}/{name}" if name else self.shown

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, NotImplementedError) as error:
            cause = without_credentials(str(error).replace(self._location, self.shown))
            raise SpanlockError(
                f"Cannot use {self._role} {self.shown}: {cause}. {self._advice}"
            ) from error
