"""Each workload in `outcomes/`, against the same model written by hand and sampled by nutpie.

    uv run python benchmarks/speed/several_outcomes.py [--only NAME ...]

`duel.py` says what is measured.
"""

from importlib import import_module
from pkgutil import iter_modules

import outcomes
from duel import main


def workloads():
    files = (import_module(f"outcomes.{file.name}") for file in iter_modules(outcomes.__path__))
    found = (getattr(file, "WORKLOADS", {}) for file in files)  # one may be a script of its own
    return {name: workload for own in found for name, workload in own.items()}


if __name__ == "__main__":
    main(workloads(), __doc__)
