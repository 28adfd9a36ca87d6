"""Sparing work on large grids: where a map is smooth, it is worked out at fewer places."""

from collections.abc import Callable

import numpy as np

from geocal.mapping.points import Points

# From this many targets on, a lattice this many times coarser than they are is tried first.
MANY_TARGETS, COARSER = 40_000, 4
# A target is interpolated if the map's own scale there is at least this many lattice steps.
SMOOTH_STEPS = 1.25


def on_lattice(
    evaluate: Callable[[Points], Points], scale_m: Callable[[Points], np.ndarray], targets: Points
) -> Points:
    """`evaluate` at the targets, bilinearly from a lattice wherever that is as good.

    `scale_m` gives, for some evaluated points, the distance over which the map can bend there.
    """
    if targets.size < MANY_TARGETS:
        return evaluate(targets)
    x, y = targets["x"], targets["y"]
    step = COARSER * np.median(np.hypot(np.diff(x[:1000]), np.diff(y[:1000])))
    if not step or (np.ptp(x) / step + 2) * (np.ptp(y) / step + 2) > targets.size:
        return evaluate(targets)
    across, up = (x - x.min()) / step, (y - y.min()) / step
    column, row = across.astype(np.intp), up.astype(np.intp)
    width, height = column.max() + 2, row.max() + 2
    square, corners = row * width + column, (0, 1, width, width + 1)
    needed = np.zeros(width * height, dtype=bool)
    used = np.flatnonzero(np.bincount(square))
    needed[np.add.outer(used, corners)] = True
    node_row, node_column = np.divmod(np.flatnonzero(needed), width)
    places = Points(x=x.min() + step * node_column, y=y.min() + step * node_row)
    nodes, number = evaluate(places), np.cumsum(needed) - 1
    smooth = np.zeros(len(needed), dtype=bool)
    around = scale_m(places.assign(**nodes))[number[np.add.outer(used, corners)]]
    smooth[used] = around.min(axis=1) >= SMOOTH_STEPS * step

    right, top = (across - column).astype(np.float32), (up - row).astype(np.float32)
    shares = (1 - right) * (1 - top), right * (1 - top), (1 - right) * top, right * top
    indices = [number[square + corner] for corner in corners]
    rough = np.flatnonzero(~smooth[square])
    found, exact = Points(), evaluate(targets.rows(rough)) if len(rough) else nodes.rows(rough)
    for name, values in nodes.items():
        # Kept finite, because a share of zero must count for nothing.
        values = np.minimum(values, 1e30).astype(np.float32)
        found[name] = sum(values.take(i) * share for i, share in zip(indices, shares, strict=True))
        found[name][rough] = exact[name]
    return found
