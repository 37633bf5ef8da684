"""Runs a workflow's own steps on this machine, as far as a runner's part in that is simple."""

import re
import subprocess

import yaml


def _expand(text, values):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: values.get(found[1], ""), str(text))


def run_workflow(repository, temp, environment):
    """Returns the log, the names of the steps that failed, and the others' actions passed over."""
    (job,) = yaml.safe_load((repository / ".github/workflows/classroom.yml").read_text())[
        "jobs"
    ].values()
    runner = environment | {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(repository),
        "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        "GITHUB_OUTPUT": str(temp / "output"),
        "RUNNER_TEMP": str(temp),
    }
    log, failed, foreign = [], [], []

    def run_steps(steps, values):
        for step in steps:
            if (given := re.fullmatch(r"(inputs\.\w+) != ''", step.get("if", ""))) and not values[
                given[1]
            ]:
                continue
            settings, outputs = {k: _expand(v, values) for k, v in step.get("env", {}).items()}, {}
            if "run" in step:
                (temp / "output").write_text("")
                shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
                done = subprocess.run(
                    shell, cwd=repository, env=runner | settings, capture_output=True, text=True
                )
                if done.returncode:
                    failed.append(step["name"])
                log.append(done.stdout + done.stderr)
                outputs = dict(
                    line.split("=", 1) for line in (temp / "output").read_text().splitlines()
                )
            elif step["uses"].startswith("./"):
                action = yaml.safe_load((repository / step["uses"] / "action.yml").read_text())
                inputs = {
                    name: about.get("default") for name, about in action["inputs"].items()
                } | step["with"]
                inner = {"runner.temp": str(temp), **{f"inputs.{k}": v for k, v in inputs.items()}}
                run_steps(action["runs"]["steps"], inner)
                outputs = {
                    name: _expand(about["value"], inner)
                    for name, about in action["outputs"].items()
                }
            else:
                foreign.append(step["uses"])
            values |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}

    run_steps(job["steps"], {})
    return "".join(log), failed, foreign
