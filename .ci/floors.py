"""Print each dependency pinned to its floor, for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]
for dependency in project["dependencies"]:
    print(re.sub(r">=([\d.]+).*", r"==\1", dependency))
