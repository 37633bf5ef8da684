"""Groups threads' accesses into warp requests, and counts transactions with the emulator's code.

The simulator has no warps, so the n-th time that each lane reaches a site is taken as one request.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

from pytest_cudagrader.device.emulator.ptx.alignment import WIDEST
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Action, Memory
from pytest_cudagrader.device.emulator.runtime.library import load_runtime
from pytest_cudagrader.records.trace import Access, Space
from pytest_cudagrader.submission.simulator.logs import AccessLog, Site

MEMORIES: dict[Space, Memory] = {"global": Memory.GLOBAL, "shared": Memory.SHARED}


class Counter:
    """Works out the cost of simulated accesses, in sectors or wavefronts."""

    def __init__(self) -> None:
        self._cost = lru_cache(1 << 16)(load_runtime().request_cost)

    def block(self, logs: Sequence[AccessLog]) -> list[Access]:
        """One block's accesses, a site at a time, from the logs of its threads in order."""
        requests: dict[Site, list[tuple[int | None, ...]]] = defaultdict(list)
        for first in range(0, len(logs), LANES):
            lanes = logs[first : first + LANES]
            for key in dict.fromkeys(key for log in lanes for key in log.addresses):
                requests[key[0]] += zip_longest(*(log.addresses.get(key, ()) for log in lanes))
        return [self._access(site, site_requests) for site, site_requests in requests.items()]

    def _access(self, site: Site, requests: list[tuple[int | None, ...]]) -> Access:
        expression, _, operation, storage, width = site
        action, memory = Action[operation.upper()], MEMORIES[storage.space]
        costs = [self._cost(request, min(width, WIDEST), memory, action) for request in requests]
        active = [len(request) - request.count(None) for request in requests]
        worst = max(zip(requests, costs, strict=True), key=lambda pair: pair[1][0] - pair[1][1])[0]
        return Access(
            expression.where,
            storage.label,
            storage.space,
            operation,
            width,
            requests=len(requests),
            sparse_requests=sum(lanes < LANES // 2 for lanes in active),
            lanes=sum(active),
            cost=sum(cost for cost, _ in costs),
            needed=sum(needed for _, needed in costs),
            worst=worst,
        )
