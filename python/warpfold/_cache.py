"""Keeps compiled modules in memory and on disk."""

import contextlib
import functools
import hashlib
import os
import time
import warnings
import weakref
from pathlib import Path

from ._builder import Builder
from ._capi import compiler, locate
from ._compiler import call_compiler
from ._error import Error
from ._files import replace_file
from ._module import Module, adopt, load

_DEFAULT_MEGABYTES = 2048
# A draft this old has lost its writer.
_DRAFT_SECONDS = 3600

_in_use: weakref.WeakValueDictionary[str, Module] = weakref.WeakValueDictionary()


@functools.cache
def _identify_compiler() -> str:
    compiler()
    with locate("compiler").open("rb") as library:
        return hashlib.file_digest(library, "sha256").hexdigest()


def _make_key(source: bytes, options: dict[str, str]) -> str:
    is_host = options.get("target", "host").startswith("host")
    settings = (
        _identify_compiler(),
        None if is_host else compiler().wfDescribeToolchain().take(),
        # The GPUs of one target share what was tuned on any of them.
        sorted(pair for pair in options.items() if pair[0] != "autotune-device"),
        os.environ.get("WARPFOLD_SCHEDULE_CANDIDATE"),
        os.environ.get("NVIDIA_TF32_OVERRIDE") == "0",
    )
    digest = hashlib.sha256(f"{settings}\n".encode())
    digest.update(source)
    return digest.hexdigest()


def _get_folder() -> Path:
    if given := os.environ.get("WARPFOLD_CACHE_DIR"):
        return Path(given)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpfold")


def _get_limit() -> int:
    given = os.environ.get("WARPFOLD_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not given.isdecimal():
        raise Error(f"WARPFOLD_CACHE_MB must be a whole number, not {given!r}")
    return int(given) << 20


def _read(path: Path) -> Module | None:
    """A file that is missing, or that fails its checksum, is a miss."""
    # A mapped file that is touched after loading has its checksum computed again.
    with contextlib.suppress(OSError):
        os.utime(path)
    try:
        return load(path)
    except Error:
        return None


def _trim(folder: Path, limit: int) -> None:
    """Removes what was used least recently. Other processes may do so too."""
    entries = []
    for path in folder.glob("[0-9a-f]" * 64 + ".*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            age = time.time() - status.st_mtime
            if path.suffix == ".wfm":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif path.suffix == ".draft" and age > _DRAFT_SECONDS:
                path.unlink()
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)


def _save(path: Path, data: bytes, limit: int) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(path, data, path.stem, 0o600)
        _trim(path.parent, limit)
    except OSError as error:
        message = f"Warpfold cannot cache in {path.parent}: {error.strerror}"
        warnings.warn(message, stacklevel=1)


def compile_cached(source: Builder | bytes, **options: str) -> Module:
    """Returns the module that the compiler makes of a graph with these options."""
    identity = source.get_key() if isinstance(source, Builder) else source
    key, limit = _make_key(identity, options), _get_limit()
    path = _get_folder() / f"{key}.wfm"
    module = _in_use.get(key) or (_read(path) if limit else None)
    if module is None:
        module = adopt(call_compiler(source, **options))
        if len(module._data) <= limit:
            _save(path, module._data, limit)
    _in_use[key] = module
    return module
