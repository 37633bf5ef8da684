"""The toolkit's cicc, nvcc's compiler for device code.

    cicc.py NVIDIAS_CICC ARGUMENTS...

Findings name a kernel's arrays, and only cicc's output has those names. This puts them into the
host code that cicc writes, so that they travel with the object file.
"""

import json
import os
import sys
from itertools import pairwise

REGISTER_NAMES = """
extern "C" void __cudaRegisterNames(const char *) __attribute__((weak));
__attribute__((constructor)) static void cudagrader_register_names() {{
    if (__cudaRegisterNames) __cudaRegisterNames({});
}}
"""


def _declarations(device_code: str) -> str:
    from dataclasses import asdict

    sys.path.append(os.path.normpath(os.path.join(__file__, *[".."] * 5)))
    from pytest_cudagrader.submission.cuda_cpp.declarations import read_declarations

    with open(device_code, errors="replace") as file:
        found = read_declarations(file.read())
    if limit := os.environ.get("CUDAGRADER_MAX_REGISTERS"):
        found.max_registers = dict.fromkeys(found.kernels, int(limit))
    return json.dumps(asdict(found))


def main(cicc: str, *arguments: str) -> int:
    if status := os.spawnv(os.P_WAIT, cicc, [cicc, *arguments]):
        return status
    value_of = dict(pairwise(arguments))
    device_code, host_code = map(value_of.get, ("--gen_device_file_name", "--stub_file_name"))
    if device_code and host_code and os.path.exists(device_code):
        with open(host_code, "a") as file:
            file.write(REGISTER_NAMES.format(json.dumps(_declarations(device_code))))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
