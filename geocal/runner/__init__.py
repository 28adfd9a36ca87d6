"""Many hours: which are due, where they are mapped, and how each one went.

A `Run` asks the feeds once for its list of jobs, one for each pollutant. For each job, `backfill`
or `follow` gathers a `Dataset`. `hours` then compares every hour with its map, and hands those that
differ to `workers`, in `blocks`.
"""
