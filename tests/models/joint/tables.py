import numpy as np
import pandas as pd


def two_marks(rows=90, sites=10, seed=0):
    """Correlated noise and site effects. Some rows lack a mark, and one site has no `b` at all."""
    rng = np.random.default_rng(seed)
    site, x = np.arange(rows) % sites, rng.normal(2, 1, rows)
    effects = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], sites)[site]
    noise = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], rows)
    a, b = (np.outer(x, [1, -0.5]) + effects + noise).T
    columns = {
        "x": x,
        "site": [f"s{code}" for code in site],
        "ward": [f"w{code}" for code in rng.integers(4, size=rows)],
        "a": np.where(rng.random(rows) < 0.15, np.nan, a),
        "b": np.where((rng.random(rows) < 0.15) | (site == 3), np.nan, 10 + b),
        "c": x + noise[:, 0] + rng.normal(size=rows),
        "events": rng.poisson(np.exp(1 + effects[:, 0] / 2)),
    }
    return pd.DataFrame(columns, index=np.arange(rows) // 2)  # whose labels repeat
