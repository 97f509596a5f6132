"""True covariances over areas, places and times, as dense matrices at an sd of one."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csgraph
from scipy.spatial import distance


def drawn(rng, covariance):
    return np.linalg.cholesky(covariance) @ rng.normal(size=len(covariance))


def touching(shapes):
    """A map whose separate parts are grids of these shapes, as a labelled frame of 0 and 1."""
    cells = [(2 * part, *cell) for part, shape in enumerate(shapes) for cell in np.ndindex(shape)]
    names = [f"a{position}" for position in range(len(cells))]
    return pd.DataFrame(1 * (distance.cdist(cells, cells) == 1), names, names)


def bym2(touching, share):
    """Each part's intrinsic field sums to zero, and its variances have a geometric mean of one."""
    count, parts = csgraph.connected_components(touching)
    shared, laplacian = np.eye(len(touching)), csgraph.laplacian(touching)
    for own in (parts == part for part in range(count)):
        if own.sum() > 1:
            block = np.linalg.pinv(laplacian[np.ix_(own, own)], rtol=1e-10)
            shared[np.ix_(own, own)] = block / np.exp(np.log(block.diagonal()).mean())
    return (1 - share) * np.eye(len(touching)) + share * shared


def matern(places, length):
    """Of smoothness 3/2 on a line and 1 in a plane, with no lattice."""
    smoothness = 2 - places.shape[1] / 2
    far = np.sqrt(2 * smoothness) * distance.pdist(places) / length
    alike = 2 * (far / 2) ** smoothness * special.kv(smoothness, far) / special.gamma(smoothness)
    return distance.squareform(alike) + np.eye(len(places))


def stationary(times, rho):
    return rho ** np.abs(np.subtract.outer(times, times))
