"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 2, 5, 3, 1]).astype(np.int32)


def images(height, width, **options):
    return Case(
        f"{height}x{width}",
        lambda rng: (rng.integers(0, 65_536, (height, width), np.int32),),
        **options,
    )


def median5(image):
    p = np.pad(image, 1, mode="edge")
    return np.sort([image, p[:-2, 1:-1], p[2:, 1:-1], p[1:-1, :-2], p[1:-1, 2:]], axis=0)[2]


def window(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2), WEIGHTS.shape)
    return (windows * WEIGHTS).sum(axis=(2, 3), dtype=np.int32)


def constant_weights(run):
    """The compiler may fold constant weights into the code, so look for them in global memory.

    The image is the first upload. An array that a kernel only reads must be it, or be made from it.
    """
    uploads = (t for t in run.transfers if t.direction == "upload" and not t.is_constant)
    image = next(uploads, None)
    own = (launch for launch in run.launches if not launch.is_library)
    if any(origin is not image for launch in own for origin in launch.origins):
        way = "a __constant__ array" if run.language == "cpp" else "cuda.const.array_like(WEIGHTS)"
        return f"A kernel reads a table from global memory. For the weights, use {way}."
    return None


CASES = [images(64, 64), images(64, 192), images(128, 256, efficiency=True)]
TASKS = {
    "median5": Task(median5, CASES, entry="launcher"),
    "window": Task(window, CASES, entry="launcher", checks={"constant_weights": constant_weights}),
}
