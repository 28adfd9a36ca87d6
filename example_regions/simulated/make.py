"""Write the simulated readings that ../simulated.toml maps."""

from pathlib import Path

import geocal

network = geocal.simulate(sensors=200, stations=24, hours=6)
for name, table in ("sensors", network.sensors), ("stations", network.stations):
    path = Path(__file__).with_name(f"{name}.csv")
    table.to_csv(path, index=False, date_format="%Y-%m-%dT%H:%MZ", float_format="%.8g")
