"""Other Python environments, which borrow this one's packages so as to be made in a moment."""

import importlib.metadata
import os
import subprocess
import venv
from pathlib import Path

PACKAGES = Path(importlib.metadata.distribution("numba").locate_file(""))
# As sitecustomize, this fills any new environment, so that pip has only the grader to install.
LENDER = """
import os, sys, sysconfig
lent, own = os.environ.get("LENT_PACKAGES"), sysconfig.get_path("purelib")
if lent and sys.prefix != sys.base_prefix and not os.path.exists(own + "/numba"):
    for name in set(os.listdir(lent)) - set(os.listdir(own)):
        if "cudagrader" not in name and not name.startswith(("pip", "setuptools")):
            os.symlink(f"{lent}/{name}", f"{own}/{name}")
"""


def environment_with(home, wheel):
    """A new environment with this wheel of the grader."""
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    for path in PACKAGES.iterdir():
        if "cudagrader" not in path.name:
            (packages / path.name).symlink_to(path)
    subprocess.run(
        [home / "bin/python", "-m", "pip", "install", "-q", "--no-deps", wheel], check=True
    )
    return os.environ | {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}
