"""Where the recordings of an H100 are, and which counts must equal them."""

from tests.support.programs import DATA

H100 = DATA / "h100"


GLOBAL = [f"global_{way}_{unit}" for way in ("load", "store") for unit in ("requests", "sectors")]
EXACT = ["grid", "block", *GLOBAL, "global_sectors", "static_shared_bytes", "dynamic_shared_bytes"]
EXACT += ["shared_wavefronts", "shared_ideal_wavefronts"]
