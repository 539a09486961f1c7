"""Builds the development environment: `python -m scripts.make_env environment.yml PREFIX`.

It runs on the system's Python, with py-rattler and PyYAML on its path.
"""

import sys
from pathlib import Path

import yaml

from stereo_plugin.conda_forge import build_engine, this_platform

if __name__ == "__main__":
    *from_conda, last = yaml.safe_load(Path(sys.argv[1]).read_text("utf-8"))["dependencies"]
    build_engine(Path(sys.argv[2]).resolve(), this_platform(), from_conda, last["pip"])
