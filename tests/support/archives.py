"""Zip and tar files made in memory. A member without content is a link."""

import io
import stat
import tarfile
import zipfile

from pytest_cudagrader.grader.course.fingerprint import starter_hash
from pytest_cudagrader.grader.sources.wanted import EntryFile, Wanted


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK << 16) * (content is None)
            archive.writestr(info, content or b"/etc/passwd", method)
    return data.getvalue()


def tarred(files, kind=tarfile.SYMTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.type, info.size = (kind, 0) if content is None else (tarfile.REGTYPE, len(content))
            archive.addfile(info, io.BytesIO(content or b""))
    return data.getvalue()


def wanting(assignment, layout, starter):
    recorded = frozenset([starter_hash(starter)])
    return Wanted((EntryFile(assignment, layout, recorded, functions=frozenset(["rmm"])),))
