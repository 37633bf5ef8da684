"""Names the course's source line in a finding that arose there but is shown at the student's call."""

from dataclasses import replace

from pytest_cudagrader.device.emulator.findings.faults import FaultContext
from pytest_cudagrader.device.emulator.runtime.layout import Fault
from pytest_cudagrader.records.findings import Finding


def with_provided_line(finding: Finding, context: FaultContext) -> Finding:
    """The finding, with a line of the course's if the instructions at fault came from one."""
    instructions = []
    for fault in context.faults:
        where = context.where(fault.site)
        if where.file == finding.file and where.line in finding.lines:
            sites = (fault.site, fault.other_site) if fault.kind == Fault.RACE else (fault.site,)
            instructions += [context.sites[site].instruction for site in sites]
    provided = [each.provided_line for each in instructions if each.provided_line]
    if not provided:
        return finding
    fact = "in_provided" if len(provided) == len(instructions) else "partly_in_provided"
    return replace(finding, facts=finding.facts | {fact: provided[0]})
