"""A bundle as bytes and as a file: the header, footer and checksum around its records.

docs/bundle.md specifies the format. Whatever cannot be read is a `BundleError` naming the cause.
"""

from __future__ import annotations

import io
import os
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from ..errors import BundleError
from . import records
from .model import Bundle

VERSION = 1
PROVIDER = "cuda"
MAX_BYTES = 1 << 30

_PROVIDER_BYTES = 12
_HEADER = struct.Struct(f"<8sI{_PROVIDER_BYTES}s")  # magic, version, provider
_FOOTER = struct.Struct("<IQ8s")  # CRC-32 of header and records, length of the whole, magic
_HEADER_MAGIC = b"\x89OXBNDL\n"
_FOOTER_MAGIC = b"\x89OXBEND\n"


def encode(bundle: Bundle) -> bytes:
    provider = bundle.provider.encode()
    if len(provider) > _PROVIDER_BYTES:
        raise BundleError(f"the provider's name is longer than {_PROVIDER_BYTES} bytes")
    content = _HEADER.pack(_HEADER_MAGIC, VERSION, provider) + records.write(bundle)
    length = len(content) + _FOOTER.size
    _check_length(length)
    return content + _FOOTER.pack(zlib.crc32(content), length, _FOOTER_MAGIC)


def decode(data: bytes) -> Bundle:
    """The bundle that `data` is, or ends with."""
    return _read(io.BytesIO(data))


def load(path: str | os.PathLike[str], lazily: bool = False) -> Bundle:
    """The bundle in a `.oxb` file, or at the end of an executable.

    `lazily` is for a file that this very release wrote: some records are checked only when used.
    """
    try:
        with Path(path).open("rb") as file:
            return _read(file, lazily)
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror or error}") from None
    except BundleError as error:
        raise BundleError(f"{path}: {error}") from None


def save(bundle: Bundle, path: str | os.PathLike[str]) -> None:
    """Write the file so that a reader sees the old contents or the new, never a part."""
    data = encode(bundle)
    try:
        _replace(Path(path), data)
    except OSError as error:
        raise BundleError(f"cannot write {path}: {error.strerror or error}") from None


def check_provider(provider: str) -> None:
    if provider != PROVIDER:
        raise BundleError(
            f"the bundle was made for the provider {provider!r}; oxide-py runs {PROVIDER!r} bundles"
        )


def _replace(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".{os.urandom(8).hex()}.oxb")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(file: BinaryIO, lazily: bool = False) -> Bundle:
    checksum, length = _read_footer(file)
    file.seek(-length, os.SEEK_END)
    content = file.read(length - _FOOTER.size)
    magic, version, provider = _HEADER.unpack_from(content)
    if magic != _HEADER_MAGIC:
        raise BundleError("the bundle was altered: its footer does not lead to a header")
    if zlib.crc32(content) != checksum:
        raise BundleError("the bundle was altered: its checksum does not match")
    if version != VERSION:
        advice = ": it needs a newer oxide-py" if version > VERSION else ""
        raise BundleError(f"the bundle has format version {version}, not {VERSION}{advice}")
    check_provider(provider.rstrip(b"\0").decode(errors="replace"))
    return records.read(memoryview(content)[_HEADER.size :], lazily)


def _read_footer(file: BinaryIO) -> tuple[int, int]:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _FOOTER.size, 0))
    footer = file.read()
    if len(footer) < _FOOTER.size or not footer.endswith(_FOOTER_MAGIC):
        file.seek(0)
        if _HEADER_MAGIC.startswith(file.read(len(_HEADER_MAGIC))):
            raise BundleError("the bundle is truncated or altered: it does not end with a footer")
        raise BundleError("not an oxide-py bundle, nor an executable that ends with one")
    checksum, length, _ = _FOOTER.unpack(footer)
    if not _HEADER.size + _FOOTER.size <= length <= size:
        raise BundleError(
            f"the bundle is truncated or altered: its footer counts {length} bytes of {size}"
        )
    _check_length(length)
    return checksum, length


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise BundleError(f"the bundle has {length} bytes; the limit is {MAX_BYTES}")
