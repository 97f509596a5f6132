"""Each term for dependence, against the same model written by hand and sampled by nutpie.

    BAYESZOO_REFERENCE=FOLDER uv run python benchmarks/speed/dependence.py [--only car gp]

`duel.py` says what is measured.
"""

from dependent import by_hand, tables
from duel import Workload, main

PAIRS = {
    "car": (tables.new_york, by_hand.areas),
    "gp": (tables.frogs, by_hand.process),
    "te": (tables.prestige, by_hand.tensor),
    "rw": (tables.vans, by_hand.walk),
    "latent-ar": (tables.seizures, by_hand.hidden_series),
    "ar2": (tables.lynx, by_hand.second_order),
    "unstr": (tables.jaws, by_hand.visits),
    "covariance": (tables.daughters, by_hand.relatives),
    "mm": (tables.goals, by_hand.memberships),
    "me": (tables.schools, by_hand.measurements),
}
WORKLOADS = {name: Workload(*pair, prepare=by_hand.Columns.of) for name, pair in PAIRS.items()}

if __name__ == "__main__":
    main(WORKLOADS, __doc__)
