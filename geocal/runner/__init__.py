"""Many hours: where their readings come from, which are due, and how each one went.

Files (`intake`) and feeds (`polling`) fill the `archive`. A `run` compares each hour's
fingerprint (`schedule`) with its map, and hands the hours that differ to `workers` in `blocks`,
which take their hourly means from the archive (`loading`).
"""

from geocal.runner.inputs import Inputs
from geocal.runner.outcome import Outcome
from geocal.runner.run import Run
from geocal.runner.tables import map_tables, open_tables

__all__ = ["Inputs", "Outcome", "Run", "map_tables", "open_tables"]
