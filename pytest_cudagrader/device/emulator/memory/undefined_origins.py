"""Remembers the read that produced each undefined value in device memory.

Storing a value read from unwritten memory is not a fault, since it may be unused padding. Its bytes
are flagged with a tag, and the finding for the original read is held under that tag. It is reported
when the value reaches a branch, an address, a kernel's printed output or the host.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pytest_cudagrader.device.emulator.memory.regions import DeviceMemory, Region
from pytest_cudagrader.device.emulator.runtime.layout import WRITTEN
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Element

TAGS = range(1, WRITTEN)


class Downloaded(NamedTuple):
    """Undefined values in a download.

    `finding` is reported if a graded answer depends on them. Outside grading, the host reports
    `for_host` when it uses a byte that `flags` marks.
    """

    finding: Finding
    for_host: Finding
    flags: bytes


class Origins:
    """The tags of one device, each with its pending finding."""

    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory
        self._tags: dict[Hashable, int] = {}
        self._findings: dict[int, Finding] = {}
        self._start_run()

    def _start_run(self) -> None:
        # The tags that were described in this run, and those that need no further report.
        self.described: set[int] = set()
        self._reported: set[int] = set()
        # The tags that were stored in global memory, or None once the host has had a result since.
        self._stored: set[int] | None = set()

    def tag_for(self, read: Hashable) -> int:
        """The tag for a line's reads of one array. If none is free, the last one is shared."""
        if read not in self._tags:
            taken = set(self._tags.values())
            self._tags[read] = next((tag for tag in TAGS if tag not in taken), TAGS[-1])
        return self._tags[read]

    def describe(self, tag: int, finding: Finding | None) -> None:
        """Keep a tag's first finding in this run. None means that another finding covers it."""
        if finding is None:
            self._reported.add(tag)
        elif tag not in self.described:
            self._findings[tag] = finding
        self.described.add(tag)

    def _is_pending(self, tag: int) -> bool:
        return tag in self._findings and tag not in self._reported

    def report(self, tags: Iterable[int]) -> Iterator[Finding]:
        """The findings for values that have been used. Each is given once."""
        for tag in filter(self._is_pending, tags):
            self._reported.add(tag)
            yield self._findings[tag]

    def note_stored(self, tags: Iterable[int]) -> None:
        if self._stored is not None:
            self._stored.update(tags)

    def note_result(self) -> None:
        """Note a download or a print, after which undefined values that were only stored are unused."""
        if self._stored:
            self._stored = None

    def downloaded(self, region: Region, start: int, size: int) -> Downloaded | None:
        """The first undefined value in a download that has yet to be reported, if there is one."""
        self.note_result()
        pending = list(filter(self._is_pending, self._findings))
        if not pending or region.written is None:
            return None
        flags = region.written[start : start + size]
        is_pending = np.isin(flags, pending, kind="table")
        if not is_pending.any():
            return None
        first, label = int(is_pending.argmax()), region.label
        finding = for_host = self._findings[int(flags[first])]
        if finding.symptom == "reads-unwritten":
            address = region.base + start + first
            result = label.element(address - label.address) if label else Element("")
            facts = finding.facts | {"result": result}
            for_host = replace(finding, symptom="unwritten-reaches-host", facts=facts)
        return Downloaded(finding, for_host, (is_pending | (flags == 0)).tobytes())

    def end_run(self) -> tuple[Finding, ...]:
        """The findings for stored values that no download or print followed, which are the output."""
        found = tuple(self.report(sorted(self._stored or ())))
        self._start_run()
        if len(self._tags) > len(TAGS) // 2:
            self._free_unused_tags()
        return found

    def _free_unused_tags(self) -> None:
        in_use = np.zeros(WRITTEN + 1, bool)
        for region in self._memory.regions.values():
            if region.written is not None:
                in_use[region.written] = True
        self._tags = {read: tag for read, tag in self._tags.items() if in_use[tag]}
        self._findings = {tag: each for tag, each in self._findings.items() if in_use[tag]}
