"""Alters the data that passes between host and device, when the grader probes a program."""

from collections import Counter, defaultdict

import numpy as np

from pytest_cudagrader.records.exchanges import CORRUPT_BYTE, Way, digest
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection, Patch


def _places(packed: bytes, size: int) -> np.ndarray | slice:
    if not packed:
        return slice(None)
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=size).view(bool)


def _patched(data: bytes, patch: Patch) -> bytes:
    values = np.frombuffer(data, np.uint8).copy()
    new = patch.new or bytes([CORRUPT_BYTE])
    values[_places(patch.mask, patch.size)] = np.frombuffer(new, np.uint8)
    return values.tobytes()


class Patcher:
    """Applies one run's fault injection. It must be given every transfer, in order."""

    def __init__(self, fault_injection: FaultInjection) -> None:
        self._fault_injection = fault_injection
        self.is_active = bool(fault_injection.patches or fault_injection.corrupt_downloads)
        self._seen = Counter[tuple[Way, int]]()
        # The patches' numbers: by direction and size, then by mask, then by the digest to match.
        self._by_content: dict[tuple[Way, int], dict[bytes, dict[bytes, int]]] = defaultdict(dict)
        self._by_position: dict[tuple[Way, int, int], int] = {}
        for number, patch in enumerate(fault_injection.patches):
            if patch.occurrence is None:
                masks = self._by_content[patch.way, patch.size]
                masks.setdefault(patch.mask, {})[patch.old] = number
            else:
                self._by_position[patch.way, patch.size, patch.occurrence] = number

    def count(self, way: Way, size: int) -> int:
        """Count a transfer, and return how many of its way and size came before it."""
        self._seen[way, size] += 1
        return self._seen[way, size] - 1

    def _patch_for(self, way: Way, data: bytes, occurrence: int) -> int | None:
        for mask, numbers in self._by_content.get((way, len(data)), {}).items():
            masked = np.frombuffer(data, np.uint8)[_places(mask, len(data))]
            if (number := numbers.get(digest(masked.tobytes()))) is not None:
                return number
        return self._by_position.get((way, len(data), occurrence))

    def altered(self, way: Way, data: bytes, occurrence: int) -> tuple[bytes, int | None]:
        """The data to deliver, and the number of the patch that changed it."""
        fault_injection = self._fault_injection
        if (
            way == "download"
            and fault_injection.corrupt_downloads
            and digest(data) not in fault_injection.exempt_digests
        ):
            return bytes([CORRUPT_BYTE]) * len(data), None
        if (
            not fault_injection.patches
            or (number := self._patch_for(way, data, occurrence)) is None
        ):
            return data, None
        return _patched(data, fault_injection.patches[number]), number
