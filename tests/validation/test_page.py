import numpy as np
import pytest

from geocal.report.templating import Plot
from geocal.validation import page
from tests.printing import assert_prints_whole
from tests.report.pages import downloads, panels, words
from tests.validation.cases import made_up, noise

SPREADS = {"auto": 5, "paper": 9, "kriging": 7, "idw": 8, "raw": 6}


def found_at(ids, **region):
    errors = {name: sd * noise(sd, len(ids), 3) for name, sd in SPREADS.items()}
    return made_up(errors, ids, **region)


def test_the_page_prints_whole_and_fits_a_phone(tmp_path):
    ids = [*(f"Station {n:02d}" for n in range(44)), "MpKrakAlKrasinskiego-PM2.5-1g-automatic"]
    path = found_at(ids, simulated=True, name="Town & <Country>").write(tmp_path)
    assert_prints_whole(path)
    text = words(path)
    assert "These readings are simulated" in text
    assert "maps in Town & <Country> 2025-03-01 00:00 to 2025-03-04 00:00, UTC" in text
    assert set(downloads(path)["By station"]["group"]) == set(ids)


@pytest.mark.filterwarnings("error")
def test_the_station_maps_show_each_score_at_its_station(monkeypatch):
    found = found_at(["Łódź", "$a^$", "c", "d"])
    figures, draw = [], Plot.pictures
    monkeypatch.setattr(Plot, "pictures", lambda plot: figures.append(plot.figure) or draw(plot))
    page.render(found)
    figure = figures[-1]
    scores = found.by("station").loc[found.stations.label]
    shown = scores.rmse, scores.bias, scores.coverage
    for axes, values in zip(panels(figure), shown, strict=True):
        expected = np.column_stack([found.stations.x, found.stations.y, values])
        dots = [drawn for drawn in axes.collections if drawn.get_array() is not None][-1]
        drawn = np.column_stack([dots.get_offsets(), dots.get_array()])
        assert sorted(map(tuple, drawn)) == sorted(map(tuple, expected))


def test_the_page_credits_the_outline_and_the_grids(tmp_path, monkeypatch):
    monkeypatch.setattr(Plot, "pictures", lambda plot: [])
    hills = {"files": "hills.tif", "attribution": "Hills & Co"}
    found = found_at(["a", "b"], boundary_attribution="The survey", elevation=hills)
    assert "Data: The survey Data: Hills & Co" in words(found.write(tmp_path))
