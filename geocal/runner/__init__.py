"""Many hours: which are due, where they are mapped, and how each one went.

`backfill` and `live` each gather a `Dataset`. `hours` then compares every hour with its map, and
hands those that differ to `workers`, in `blocks`.
"""
