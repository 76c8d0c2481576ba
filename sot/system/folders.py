"""A folder that is held open, so that the one which was checked is the one that is used."""

import functools
import os
from typing import NamedTuple


class SharedFolderError(PermissionError):
    """Other users can write to the folder."""


class Folder(NamedTuple):
    """Its files are reached through the `descriptor`, or else through a `path` that cannot be renamed meanwhile."""

    descriptor: int | None = None
    path: str = ""

    def at(self, name: str) -> str:
        return os.path.join(self.path, name)

    def names(self) -> list[str]:
        return os.listdir(self.path if self.descriptor is None else self.descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.lstat(self.at(name), dir_fd=self.descriptor)

    def create(self, name: str, content: bytes) -> None:
        with open(self.at(name), "xb", opener=functools.partial(os.open, mode=0o600, dir_fd=self.descriptor)) as file:
            file.write(content)

    def touch(self, name: str) -> None:
        os.utime(self.at(name), dir_fd=self.descriptor)

    def rename(self, old: str, new: str) -> None:
        os.replace(self.at(old), self.at(new), src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)

    def remove(self, name: str) -> None:
        os.unlink(self.at(name), dir_fd=self.descriptor)
