"""Builds a conda environment where there is no conda: `make_env.py environment.yml PREFIX`.

It runs on the system's Python, with py-rattler and PyYAML on its path.
"""

import asyncio
import os
import subprocess  # nosec B404
import sys
from pathlib import Path

import rattler
import yaml


async def build(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text("utf-8"))
    specs = [entry for entry in wanted["dependencies"] if isinstance(entry, str)]
    machine = [each.into_generic() for each in rattler.VirtualPackage.detect()]
    if any(each.name.normalized == "__cuda" for each in machine):
        specs = [spec.replace("pytorch-cpu", "pytorch-gpu") for spec in specs]
    print("Solving", ", ".join(specs), flush=True)
    records = await rattler.solve(wanted["channels"], specs, virtual_packages=machine)
    print(f"Installing {len(records)} packages in {prefix}", flush=True)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    sections = [entry["pip"] for entry in wanted["dependencies"] if isinstance(entry, dict)]
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for packages in sections:
        command = [prefix / "bin" / "python", "-s", "-m", "pip", "install", "--quiet", *packages]
        subprocess.run(command, env=own, check=True)  # nosec B603


if __name__ == "__main__":
    asyncio.run(build(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
