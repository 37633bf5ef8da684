"""The record of the bytes that pass between host and device, which the check for host work reads."""

import hashlib
from dataclasses import dataclass
from typing import Literal

# Of a module, `constants` are a variable's initial value, and `code` the numbers in its instructions.
# A `command` is a fill or a copy within the device, and has no data.
Way = Literal["upload", "arguments", "constants", "code", "download", "command"]

# The byte with which a probe overwrites data. Unlike POISON, it makes a small number of every
# type, so that its product with zero stays zero.
SPOILT = 0x35


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


@dataclass(frozen=True)
class Exchange:
    """Bytes that passed between host and device, as they were sent.

    Every exchange has its `size` and `digest`, but `data` is empty if the record had no room for it.
    `setting` is all else that the host chose, such as an offset or a grid, and `kernel` the hash of
    a launch's code. `patch` numbers the patch that changed the bytes on their way. An exchange
    `is_used` unless no download can depend on it.
    """

    way: Way
    data: bytes
    setting: str = ""
    patch: int | None = None
    size: int = 0
    digest: bytes = b""
    is_used: bool = True
    kernel: str = ""

    @classmethod
    def of(cls, way: Way, data: bytes, setting: str = "", patch: int | None = None) -> "Exchange":
        return cls(way, data, setting, patch, len(data), digest(data))

    @property
    def has_data(self) -> bool:
        return len(self.data) == self.size
