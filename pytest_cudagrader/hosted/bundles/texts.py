"""Finds the text that a reader can get out of a file: a source, a page, a notebook or an archive."""

import gzip
import html
import io
import json
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

from pytest_cudagrader.system.decoding import NotText, decode
from pytest_cudagrader.system.errors import UsageError

GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b\x08", b"PK\x03\x04"
# A tar file has its magic word at this offset of its first header (POSIX, "ustar Interchange Format").
TAR_MAGIC, TAR_MAGIC_AT = b"ustar", 257
TAG = re.compile(r"</?[a-zA-Z][\w:-]*(?:\s[^<>]*)?/?>")
END_OF_LINE_TAG = re.compile(r"</(?:\w+:)?(?:p|div|tr|li)>|<(?:\w+:)?br\b[^<>]*>")


def _members(name: str, data: bytes) -> list[tuple[str, bytes]] | None:
    """The files in an archive, or None for other data. Word and PowerPoint files are zip files."""
    try:
        if data.startswith(GZIP_MAGIC):
            return [(name, gzip.decompress(data))]
        if data.startswith(ZIP_MAGIC):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return [(f"{name}/{path}", archive.read(path)) for path in archive.namelist()]
        if data.startswith(TAR_MAGIC, TAR_MAGIC_AT) and b"\0" in data[:TAR_MAGIC_AT]:
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                opened = ((info.name, tar.extractfile(info)) for info in tar if info.isfile())
                return [(f"{name}/{path}", file.read()) for path, file in opened if file]
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as e:
        raise UsageError(f"cannot look for secrets in the archive {name}: {e}") from None
    return None


def _strings(value: object) -> Iterator[str]:
    """Every string in a JSON value. A notebook stores a text as a list of its lines."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and all(isinstance(part, str) for part in value):
        yield "".join(value)
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def texts_in(name: str, data: bytes) -> Iterator[tuple[str, str]]:
    """Each text in a file, with its name. A picture or other binary file has none."""
    if (members := _members(name, data)) is not None:
        for member in members:
            yield from texts_in(*member)
        return
    try:
        text = decode(data)
    except NotText:
        return
    try:
        yield name, "\n\n".join(_strings(json.loads(text)))
    except ValueError:
        yield name, text


def without_markup(text: str) -> str:
    """The text as a browser or a word processor shows it."""
    return html.unescape(TAG.sub("", END_OF_LINE_TAG.sub("\n", text)))
