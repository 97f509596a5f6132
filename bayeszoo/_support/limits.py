"""Sizes past which work is refused before anything is allocated. `docs/data.md` lists them."""

from bayeszoo.errors import InputError

UNPACKED_BYTES = 1_000_000_000
FORMULA_CHARACTERS = 50_000
FORMULA_DEPTH = 30
FORMULA_PRODUCTS = 50_000
DESIGN_COLUMNS = 2_000
DESIGN_CELLS = 250_000_000
FACTOR_LEVELS = 1_000
GROUP_EFFECTS = 16
COVARIANCE_ENTRIES = 20_000
BALANCED_CELLS = 1_000_000
AVERAGES = 20_000
ANSWER_LINES = 100_000
COUNTED_ROWS = 10_000_000
JOINT_ROWS = 5_000
PLANNED_STUDIES = 200_000
PLANNED_ROWS = 1_000_000
PLANNED_WORK = 1_000_000_000
STORED_NUMBERS = 100_000_000


def require_within(limit: int, count: float, what: str, advice: str) -> None:
    if count > limit:
        size = f"{count:,.0f}" if count < 1e15 else "far too many"
        raise InputError(f"{what}: {size}, above the limit of {limit:,}. {advice}")
