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
    return {name: workload for file in files for name, workload in file.WORKLOADS.items()}


if __name__ == "__main__":
    main(workloads(), __doc__)
