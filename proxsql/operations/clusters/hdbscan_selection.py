"""HDBSCAN's choice of clusters from a hierarchy (Campello, Moulavi and Sander, 2013). A level is 1 ÷ a distance."""

import numpy as np

from proxsql.compiler.jit import loop

NOISE = -1
_CLUSTER = np.dtype([(name, np.float64) for name in ("birth", "death", "stability", "below")] + [("parent", np.int64)])


def stable_clusters(merges: np.ndarray, counted: np.ndarray, min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each leaf's cluster or `NOISE`, and its strength. Only `counted` leaves add to a size."""
    leaves, nodes = len(counted), 2 * len(counted) - 1
    sizes, owners, levels = np.zeros(nodes), np.zeros(nodes, np.int64), np.full(nodes, np.nan)
    sizes[:leaves] = counted
    clusters = np.zeros(2 * leaves // min_size + 1, _CLUSTER)
    clusters = clusters[: _condense(merges, min_size, sizes, owners, levels, clusters)]
    chosen = np.full(len(clusters), NOISE)
    _choose(clusters, chosen)
    labels = chosen[owners[:leaves]]
    deaths = clusters["death"][labels]
    with np.errstate(invalid="ignore", divide="ignore"):
        strengths = np.where(levels[:leaves] >= deaths, 1.0, levels[:leaves] / deaths)
    return labels, np.where(labels == NOISE, 0.0, strengths)


@loop
def _condense(
    merges: np.ndarray, min_size: int, sizes: np.ndarray, owners: np.ndarray, levels: np.ndarray, clusters: np.ndarray
) -> int:
    """From the top down, note the cluster that each node is in or fell out of, and at what level; return the count."""
    leaves, count = len(merges) + 1, 1
    for at in range(len(merges)):
        sizes[leaves + at] = sizes[int(merges[at, 0])] + sizes[int(merges[at, 1])]
    for at in range(len(merges) - 1, -1, -1):
        node, children = leaves + at, (int(merges[at, 0]), int(merges[at, 1]))
        cluster, level = clusters[owners[node]], 1 / merges[at, 2] if merges[at, 2] > 0 else np.inf
        splits = min(sizes[children[0]], sizes[children[1]]) >= min_size
        for child in children:
            owners[child], levels[child] = owners[node], levels[node]
            if np.isnan(levels[node]) and (splits or sizes[child] < min_size):
                if sizes[child] and level > cluster.birth:
                    cluster.stability += (level - cluster.birth) * sizes[child]
                    cluster.death = level
                if splits:
                    clusters[count].birth, clusters[count].parent, owners[child] = level, owners[node], count
                    count += 1
                else:
                    levels[child] = level
    return count


@loop
def _choose(clusters: np.ndarray, chosen: np.ndarray) -> None:
    """The highest clusters below the root that are as stable as the best choice beneath them."""
    for at in range(len(clusters) - 1, 0, -1):
        cluster = clusters[at]
        # One with no stability exists at no level; it is only the order in which tied merges were made.
        if cluster.stability >= cluster.below and cluster.stability > 0:
            chosen[at] = at
        clusters[cluster.parent].below += max(cluster.stability, cluster.below)
    for at in range(1, len(clusters)):
        if chosen[clusters[at].parent] != NOISE:
            chosen[at] = chosen[clusters[at].parent]
