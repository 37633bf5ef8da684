"""The variables of a module that outlive a launch."""

import numpy as np

from pytest_cudagrader.device.emulator.memory.regions import DeviceMemory, Region
from pytest_cudagrader.device.emulator.ptx.rewrites import function_address
from pytest_cudagrader.device.emulator.ptx.syntax import Module, Relocation
from pytest_cudagrader.records.places import Location


def relocate(region: Region, fix: Relocation, address: int) -> None:
    """Fill in a symbol's address in a variable's initial value."""
    whole = ((address + fix.symbol.offset) % (1 << 64)).to_bytes(8, "little")
    region.data[fix.position : fix.position + fix.size] = list(whole[fix.first :][: fix.size])


class Globals:
    """A module's variables, which get device memory on first use.

    The kernels of a translation `unit` share its variables. The host may write the constant ones.
    """

    def __init__(self, module: Module, memory: DeviceMemory, unit: "Globals | None" = None) -> None:
        self.module, self._memory, self.unit = module, memory, unit
        self._regions: dict[str, Region] = unit._regions if unit else {}

    def find(self, name: str) -> str | None:
        """The unique form of a global or constant variable's name, exported or not."""
        spaces = "global", "const"
        found = (v.name for v in self.module.variables.values() if v.space in spaces)
        return next((each for each in found if each.partition("#")[0] == name), None)

    def region(self, name: str) -> Region:
        variable, (key, _, _) = self.module.variables[name], name.partition("#")
        # The compiler's own names, such as $str for a literal, are unique only within one text.
        if key.startswith(("$", "__unnamed")):
            key += repr(variable.initial)
        key = key if self.unit or self.is_unit else name
        if key not in self._regions:
            region = self._regions[key] = self._memory.allocate(variable.size, Location())
            region.data[: len(variable.initial)] = np.frombuffer(variable.initial, np.uint8)
            region.written, region.is_constant = None, variable.space == "const"
            self._memory.install(region)
            for fix in variable.relocations:
                if fix.symbol.name not in self.module.variables:
                    relocate(region, fix, function_address(fix.symbol.name))
                elif self.module.variables[fix.symbol.name].space == "global":
                    relocate(region, fix, self.region(fix.symbol.name).base)
        return self._regions[key]

    @property
    def is_unit(self) -> bool:
        return not self.module.functions
