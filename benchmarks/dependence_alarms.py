"""How often the checks of dependence speak against a right model, on North Carolina's counties."""

from collections import Counter

import numpy as np

import bayeszoo as bz
from bayeszoo.criticism.checks import DEPENDENCE, criticise
from bayeszoo.fitting import posterior_of

TABLES = 300
COUNTIES, MAP = bz.dataset("sids"), {"neighbours": {"county": bz.dataset("sids_neighbours")}}
VISITS = COUNTIES.assign(id=np.arange(100) // 4, visit=np.arange(100) % 4)
SERIES = COUNTIES.assign(week=np.arange(100))
CASES = {
    "normal; coordinates, visits": (bz.Linear("y ~ 1"), VISITS, lambda rng: rng.normal(size=100)),
    "counts; neighbours, weeks": (
        bz.Poisson("y ~ offset(log(births))", **MAP),
        SERIES,
        lambda rng: rng.poisson(COUNTIES["births"] / 500),
    ),
    "rare events; coordinates, visits": (
        bz.Logistic("y ~ 1"),
        VISITS,
        lambda rng: rng.binomial(1, 0.15, 100),
    ),
}

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for name, (model, table, response) in CASES.items():
        found = Counter()
        for seed in range(TABLES):
            fit = bz.fit(model, table.assign(y=response(rng)), seed=seed, cores=1, progress=False)
            found.update(finding.code for finding in criticise(posterior_of(fit), DEPENDENCE))
        print(f"{name}: {found.total()} in {TABLES} tables", dict(found), flush=True)
