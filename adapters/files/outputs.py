"""Writes files and folders that are for their owner only, appear only when whole, and never replace anything.

Each is written under a hidden name and then given its own. After a SIGKILL the hidden one may stay behind.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from wardwatch.adapters.files.urls import filesystem, is_taken, local_path, make_folder, opened
from wardwatch.engine.errors import InputError

# The files that show a folder to be whole. Where a folder cannot be renamed in one step, they are moved last.
_LAST = ("_SUCCESS", "manifest.json")


def _taken(location: str | Path) -> InputError:
    return InputError(f"{location} is already there; choose a new name, so that nothing is overwritten")


def _unfinished_name() -> str:
    """Readers of folders pass over a name that starts with a dot."""
    return f".wardwatch-{secrets.token_hex(6)}.unfinished"


@contextmanager
def new_file(location: str | Path) -> Iterator[IO[bytes]]:
    """Open a file at a path or URL. It gets its name when the block ends without an error.

    Raises InputError if the name is taken by then.
    """
    path = local_path(str(location))
    with _on_disk(path) if path else _in_storage(str(location)) as file:
        yield file


@contextmanager
def _on_disk(path: Path) -> Iterator[IO[bytes]]:
    unfinished = path.with_name(_unfinished_name())
    try:
        with opened(str(unfinished), "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _move_file(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def _move_file(source: Path, target: Path) -> None:
    """A link fails if the name is taken, where a rename would overwrite."""
    try:
        os.link(source, target)
    except OSError:  # Or else this file system has no links.
        if os.path.lexists(target):
            raise _taken(target) from None
        source.rename(target)
    else:
        source.unlink()


@contextmanager
def _in_storage(url: str) -> Iterator[IO[bytes]]:
    storage, path = filesystem(url)
    unfinished = f"{path.rpartition('/')[0]}/{_unfinished_name()}"
    try:
        with storage.open(unfinished, "wb") as file:
            yield file
        if is_taken(url):
            raise _taken(url)
        storage.mv(unfinished, path)
    finally:
        with suppress(FileNotFoundError):
            storage.rm_file(unfinished)


@contextmanager
def new_folder(location: str | Path, *, beside_others: bool = False) -> Iterator[str]:
    """Give a path or URL to write files in. They appear in `location` when the block ends without an error.

    `location` may be an empty folder. Raises InputError if it is anything else, at the start or at the end.
    With `beside_others`, a folder on a disk may hold files of other names.
    """
    if not beside_others and is_taken(str(location)):
        raise _taken(location)
    path = local_path(str(location))
    with _folder_on_disk(path.resolve()) if path else _folder_in_storage(str(location).rstrip("/")) as unfinished:
        yield unfinished


@contextmanager
def _folder_on_disk(path: Path) -> Iterator[str]:
    keeps_folder = path.is_dir() and not _can_replace(path)
    unfinished = (path if keeps_folder else path.parent) / _unfinished_name()
    try:
        make_folder(str(unfinished))
        yield str(unfinished)
        files = sorted(unfinished.iterdir(), key=lambda file: file.name in _LAST)
        for file in files:
            _seal(file)
        if keeps_folder:
            for file in files:
                _move_file(file, path / file.name)
        else:
            _move_folder(unfinished, path)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _can_replace(folder: Path) -> bool:
    """A full or mounted folder cannot be replaced, and replacing the working folder would strand the user's shell."""
    is_fixed = os.name == "nt" or os.path.ismount(folder) or folder == Path.cwd() or any(folder.iterdir())
    return not is_fixed and os.access(folder.parent, os.W_OK)


def _seal(file: Path) -> None:
    # It may belong to a cluster's worker, or lie on a file system that has no permissions.
    with suppress(PermissionError), file.open("r+b") as written:
        os.fsync(written.fileno())
        file.chmod(0o600)


def _move_folder(source: Path, target: Path) -> None:
    """A rename replaces an empty folder, and fails on anything else."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            raise _taken(target) from None
        raise


@contextmanager
def _folder_in_storage(url: str) -> Iterator[str]:
    storage, path = filesystem(url)
    suffix = _unfinished_name()
    try:
        make_folder(url + suffix)
        yield url + suffix
        if is_taken(url):
            raise _taken(url)
        make_folder(url)
        names = [file.rpartition("/")[2] for file in storage.find(path + suffix)]
        for name in sorted(names, key=lambda name: name in _LAST):
            storage.mv(f"{path}{suffix}/{name}", f"{path}/{name}")
    finally:
        with suppress(FileNotFoundError):
            storage.rm(path + suffix, recursive=True)
