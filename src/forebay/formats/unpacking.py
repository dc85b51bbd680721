"""Takes a delivery out of gzip, bzip2, xz, zstd or zip."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
from isal import igzip, isal_zlib

from forebay.delivery import Refusal
from forebay.formats.limits import check_expansion
from forebay.formats.names import plain_name

_SIGNATURE = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d(?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
with suppress(ImportError):  # Python may be built without zstd
    from compression.zstd import ZstdError

    _DAMAGE += (ZstdError,)
_MOST_LAYERS = 3
_BLOCK = 2**20


def unpack(path: Path, name: str, scratch: Path) -> tuple[Path, str, bytes]:
    """The plain file, the name that tells its kind, and its first bytes."""
    delivered = path
    for _ in range(_MOST_LAYERS + 1):
        with open(path, "rb", buffering=0) as file:
            start = file.read(16)
        found = _SIGNATURE.match(start)
        name = plain_name(name)
        if not found:
            return path, name, start
        packing = str(found.lastgroup)
        with refusing_damage(packing):
            if packing != "zip":
                packed = _open_stream(path, packing)
            else:
                with zipfile.ZipFile(path) as archive:
                    if _WORKBOOK_MEMBERS & set(archive.namelist()):
                        return path, name, start
                    member = _only_member(archive)
                    packed, name = archive.open(member), member.filename
        # A member's name only tells its kind: it never becomes a path.
        path = scratch / f"unpacked-{uuid4().hex}"
        with packed:
            _copy(packed, packing, path, delivered.stat().st_size)
    raise Refusal("expansion", f"The file is packed more than {_MOST_LAYERS} times over.")


def _open_stream(path: Path, packing: str) -> Any:
    readers: dict[str, Any] = {"gzip": igzip.IGzipFile, "xz": _Xz}
    if packing in readers:
        return readers[packing](path)
    # Python's own reader of bzip2 takes a damaged later stream for trailing garbage.
    return pa.input_stream(str(path), compression="zstd" if packing == "zstd" else "bz2")


class _Xz(io.FileIO):
    """Python's own reader ends in silence at padding, or at a damaged later stream."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)

    def read(self, size: int | None = -1) -> bytes:
        while True:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := super().read(_BLOCK)):
                        return b""
                self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._stream.needs_input and not (data := super().read(_BLOCK)):
                raise EOFError
            if block := self._stream.decompress(data, size or -1):
                return block


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not member.filename.startswith("__MACOSX/")
        and not member.filename.rpartition("/")[2].startswith(".")
    ]
    if len(members) != 1:
        raise Refusal(
            "archive",
            f"The zip archive holds {len(members)} files, and a delivery is one file. "
            "Unpack it into the source folder, or deliver one file in each archive.",
        )
    if members[0].flag_bits & 1:
        raise Refusal("archive", "The zip archive needs a password. Deliver it without one.")
    return members[0]


def _copy(packed: Any, packing: str, target: Path, packed_size: int) -> None:
    try:
        with open(target, "wb") as file:
            while True:
                with refusing_damage(packing):
                    block = packed.read(_BLOCK)
                if not block:
                    return
                file.write(block)
                check_expansion(packed_size, file.tell())
    except Refusal:
        target.unlink()
        raise


@contextmanager
def refusing_damage(packing: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        raise Refusal(
            "archive", "The zip archive uses a rare compression method. Use plain Deflate."
        ) from None
    except _DAMAGE as error:
        if is_system_fault(error):
            raise
        raise Refusal(
            "corrupt", f"The {packing} data is cut short or damaged. Have the file sent again."
        ) from None


def is_system_fault(error: BaseException) -> bool:
    """Libraries report damaged data as OSError too, but with no error number or a bad seek's."""
    return isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, 22)
