"""Sparing work on large grids: where a map is smooth, it is worked out at fewer places."""

from collections.abc import Callable

import numpy as np

from geocal.mapping.points import Points
from geocal.neighbours import chunks

# From this many targets on, a lattice this many times coarser than they are is tried first.
# A caller that knows a fitting step gains from a tenth as many.
MANY_TARGETS, COARSER = 40_000, 4
# A target is interpolated if the map's own scale there is at least this many lattice steps.
SMOOTH_STEPS = 1.25


def on_lattice(
    evaluate: Callable[[Points], Points],
    scale_m: Callable[[Points], np.ndarray],
    targets: Points,
    step_m: float | None = None,
) -> Points:
    """`evaluate` at the targets, bilinearly from a lattice wherever that is as good.

    `scale_m` gives, for some points, the distance over which the map can bend there.
    """
    if targets.size < (MANY_TARGETS / 10 if step_m else MANY_TARGETS):
        return evaluate(targets)
    x, y = targets["x"], targets["y"]
    step = step_m or COARSER * np.median(np.hypot(np.diff(x[:1000]), np.diff(y[:1000])))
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
    around = scale_m(places)[number[np.add.outer(used, corners)]]
    smooth[used] = around.min(axis=1) >= SMOOTH_STEPS * step

    rough = np.flatnonzero(~smooth[square])
    exact = evaluate(targets.rows(rough)) if len(rough) else nodes.rows(rough)
    # Kept finite, so that differences are.
    layers = np.minimum(np.column_stack(list(nodes.values())), 1e30).astype(np.float32)
    found = np.empty((len(nodes), targets.size), dtype=np.float32)
    for rows in chunks(targets.size, 4):
        a, b, c, d = (layers.take(number.take(square[rows] + k), axis=0).T for k in corners)
        right, top = np.float32(across[rows] - column[rows]), np.float32(up[rows] - row[rows])
        low = a + right * (b - a)
        found[:, rows] = low + top * (c + right * (d - c) - low)
    found[:, rough] = list(exact.values())
    return Points(zip(nodes, found, strict=True))
