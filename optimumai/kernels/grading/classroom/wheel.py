"""A wheel of the optimumai that is running, made from its files and metadata. It needs no checkout or network."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping
from importlib import metadata

from optimumai.kernels.grading.challenges.catalog import BUILT_IN, PACKAGE
from optimumai.kernels.grading.classroom.assignment import files_of
from optimumai.kernels.grading.errors import ChallengeError

_WHEEL = "Wheel-Version: 1.0\nGenerator: optimumai\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> tuple[str, bytes]:
    """Its file name and its contents."""
    try:
        installed = metadata.distribution("optimumai")
    except metadata.PackageNotFoundError:
        raise ChallengeError("optimumai is not installed. From its clone, run: pip install .") from None
    stem = f"optimumai-{installed.version}"
    files = {f"optimumai/{name}": data for name, data in files_of(PACKAGE).items()}
    files |= {f"optimumai/challenges/{name}": data for name, data in files_of(BUILT_IN).items()}
    texts = {name: installed.read_text(name) for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")}
    texts["WHEEL"] = _WHEEL
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in texts.items() if text}
    record = io.StringIO()
    rows = [(name, f"sha256={_hash(data)}", len(data)) for name, data in files.items()]
    csv.writer(record).writerows([*rows, (f"{stem}.dist-info/RECORD", "", "")])
    files[f"{stem}.dist-info/RECORD"] = record.getvalue().encode()
    return f"{stem}-py3-none-any.whl", zipped(files)


def zipped(files: Mapping[str, bytes]) -> bytes:
    """The same files give the same bytes. A script at the top is executable."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, so that the mode counts even if this is Windows
            entry.external_attr = (0o100755 if "/" not in name and data.startswith(b"#!") else 0o100644) << 16
            writer.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
