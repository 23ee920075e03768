"""Groups near-duplicate calibration images, such as frames of one video, into scenes.

A scene is held out whole, and counts as one observation. Distances are those between the keys of `kernels/scenes.py`.
Each is judged against the usual one in its class, since distinct parts before a fixed camera look alike too.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.pictures import CELLS, ONE_LEVEL

STILL_LEVELS = 0.4
"""Thumbnails closer than this root mean square, in grey levels, differ by noise alone."""
COPY_SHARE, STEP_SHARE = 0.05, 0.7
"""Shares of the usual square distance: for any two images, and for neighbours in name order."""
CROWD, CROWDING = 500, 0.3
"""In a larger class, the nearest of the distinct images comes closer, by about this power of its size."""
CHANCE_STEPS = 0.02
"""At most this share of the neighbours that are joined would be as close by chance."""
NEARBY = 60
"""Chance is measured within so many images, so that daylight drifting over distinct parts joins none."""
MAX_VARIANCE, MAX_SHARE = 1.0, 0.2
"""Limits on a scene: of its keys, and of all images. They cut a long drive into enough scenes for the folds."""
CLIP_SHARE, CLIP_STEPS = 0.3, 12
"""A link within a clip is under this share of the usual distance, and so many times that to a nearest image."""
LOCAL_STEPS = 8
"""Likewise for the nearest images of its own ends, or like clips would chain."""
CLIP_GAP, LEAST_CLIPS = 4, 12
"""The way out of a clip is so many times as long as that to its own images' nearest."""
SEARCH_AXES, SEARCH_ROWS, LAGS = 64, 256, 16


def find_scenes(keys: Array, thumbnails: Array, textures: Array, labels: Array) -> Array:
    """[images]: each one's scene, numbered as they first appear. The images of each class are in name order."""
    stills, links, steps = ([np.zeros((0, 2), np.intp)] for _ in range(3))
    chances, short = [np.zeros(0)], [np.zeros(0, bool)]
    for label in np.flatnonzero(np.bincount(labels) > 1):
        rows = np.flatnonzero(labels == label)
        pairs = rows[_nearest_pairs(thumbnails[rows])]
        stills.append(pairs[_distances(thumbnails, pairs) < CELLS * (STILL_LEVELS * ONE_LEVEL) ** 2])
        if len(rows) > 2:
            usual, pairs = np.median(_apart(keys[rows], len(rows))), rows[_nearest_pairs(keys[rows])]
            reach = COPY_SHARE * usual * min(1, CROWD / len(rows)) ** CROWDING
            links.append(pairs[_distances(keys, pairs) < reach])

            steps.append(pairs := np.column_stack([rows[:-1], rows[1:]]))
            distances, nearby = _distances(keys, pairs), _apart(keys[rows], min(len(rows), NEARBY))
            chances.append((nearby.searchsorted(distances, "right") + 1) / (len(nearby) + 1))
            short.append(distances < STEP_SHARE * usual)
    links.append(np.concatenate(steps)[np.concatenate(short) & _beyond_chance(np.concatenate(chances))])
    if len(links[-1]) < len(keys) / 2:  # the order tells clips apart better, where they have one
        links.append(_clip_links(textures, labels))
    return _join(keys, np.concatenate(stills), np.concatenate(links))


def effective_count(scenes: Array, weights: Array | None = None) -> float:
    """The number of distinct, equally weighted images whose mean would be as steady (Kish)."""
    sizes = np.bincount(scenes, weights).astype(float)
    return float(sizes.sum() ** 2 / np.sum(sizes**2))


def first_rows(scenes: Array) -> Array:
    """One image of each scene."""
    return np.unique(scenes, return_index=True)[1]


def running_counts(scenes: Array) -> Array:
    """The effective count of the first image, of the first two, and so on."""
    order, earlier = np.argsort(scenes, kind="stable"), np.empty(len(scenes))
    earlier[order] = np.arange(len(scenes)) - scenes[order].searchsorted(scenes[order])
    return np.asarray(np.arange(1, len(scenes) + 1) ** 2 / np.cumsum(2 * earlier + 1))


def _clip_links(textures: Array, labels: Array) -> Array:
    """[pairs, 2] within clips, whatever the order: clumps that stand well apart from the rest of their class.

    Distinct images blend into each other, or form only a few clumps, such as the kinds of part on a belt.
    """
    classes = [rows for label in np.unique(labels) if len(rows := np.flatnonzero(labels == label)) > 3]
    if not (classes and textures.size):
        return np.zeros((0, 2), np.intp)
    pairs = np.vstack([rows[_nearest_pairs(textures[rows])] for rows in classes])
    usual = np.median(np.concatenate([_apart(textures[rows], len(rows)) for rows in classes]))
    distances, images = _distances(textures, pairs), len(labels)
    nearest = np.full(images, np.inf)
    np.minimum.at(nearest, pairs, distances[:, None])
    reach = min(CLIP_SHARE * usual, CLIP_STEPS * np.median(nearest))
    links = pairs[distances < np.minimum(reach, LOCAL_STEPS * nearest[pairs].max(1))]
    count, clumps = connected_components(coo_array((np.ones(len(links)), links.T), shape=(images, images)))

    way_out, leaves = np.full(count, np.inf), np.ptp(clumps[pairs], axis=1) > 0
    np.minimum.at(way_out, clumps[pairs[leaves]], distances[leaves, None])
    sizes = np.bincount(clumps)
    is_clip = (sizes > 2) & (way_out > CLIP_GAP * np.bincount(clumps, nearest) / sizes)
    # A clump that is most of its class stands apart from a few odd images at most.
    minor = sizes[clumps] <= np.bincount(labels)[labels] / 2
    in_clip = is_clip[clumps] & minor
    if len(np.unique(clumps[in_clip])) < LEAST_CLIPS:
        return np.zeros((0, 2), np.intp)
    is_mostly_video = in_clip.sum() > minor.sum() / 2
    return np.asarray(links if is_mostly_video else links[in_clip[links[:, 0]]])


def _distances(points: Array, pairs: Array) -> Array:
    return np.asarray(np.square(points[pairs[:, 0]] - points[pairs[:, 1]]).sum(1))


def _apart(keys: Array, span: int) -> Array:
    """Sorted distances between images that lie from a third of `span` up to `span` apart in name order."""
    lags = np.unique(np.linspace(max(2, span // 3), span - 1, LAGS).astype(int))
    return np.sort(np.concatenate([np.square(keys[lag:] - keys[:-lag]).sum(1) for lag in lags]))


def _nearest_pairs(points: Array) -> Array:
    """Each row with its nearest earlier one, which leaves no tight cluster in pieces, and its nearest later one."""
    if points.shape[1] > SEARCH_AXES:
        points = points @ np.random.default_rng(0).standard_normal((points.shape[1], SEARCH_AXES), np.float32)
    points = (points - points.mean(0)).astype(np.float32)
    return np.vstack([_nearest_earlier(points), len(points) - 1 - _nearest_earlier(points[::-1].copy())])


def _nearest_earlier(points: Array) -> Array:
    halves, nearest = np.square(points).sum(1) / 2, np.zeros(len(points), np.intp)
    for first in range(0, len(points), SEARCH_ROWS):
        last = first + SEARCH_ROWS
        closeness = points[first:last] @ points[:last].T
        closeness -= halves[:last]
        closeness[:, first:][np.triu_indices(len(closeness))] = -np.inf
        nearest[first:last] = closeness.argmax(1)
    return np.column_stack([np.arange(len(points)), nearest])[1:]


def _beyond_chance(chances: Array) -> Array:
    """Benjamini and Hochberg's rule, with Storey's count of unrelated pairs. Unordered names pass next to nothing."""
    ordered, unrelated = np.sort(chances), 2 * (np.sum(chances > 0.5) + 1)
    passed = ordered[ordered * unrelated <= CHANCE_STEPS * np.arange(1, len(ordered) + 1)]
    return np.asarray(chances <= passed.max(initial=0))


def _join(keys: Array, stills: Array, links: Array) -> Array:
    """Joins the [pairs, 2] of `stills`, then the closest `links` unless a scene would grow too varied or large."""
    scenes, sums, squares = DisjointSet(range(len(keys))), keys.copy(), np.square(keys).sum(1)
    for index, pair in enumerate(np.vstack([stills, links[np.argsort(_distances(keys, links))]]).tolist()):
        one, other = scenes[pair[0]], scenes[pair[1]]
        if one == other:
            continue
        size = scenes.subset_size(one) + scenes.subset_size(other)
        total, square = sums[one] + sums[other], squares[one] + squares[other]
        if index < len(stills) or (
            square / size - total @ total / size**2 < MAX_VARIANCE and size <= MAX_SHARE * len(keys)
        ):
            scenes.merge(one, other)
            sums[scenes[one]], squares[scenes[one]] = total, square
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(scenes[row], len(numbers)) for row in range(len(keys))], np.intp)
