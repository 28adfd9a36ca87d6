import numpy as np
import pytest
from numpy.testing import assert_allclose

from geocal.mapping.humidity import epa_purpleair, kohler
from tests.towns import mapped, town


def test_epa_correction_matches_worked_values_and_has_no_jumps():
    found = epa_purpleair([10, 40, 100, 235, 400], np.full(5, 50))
    assert_allclose(found, [6.68, 27.64, 80.04, 200.042, 420.406], atol=1e-3)
    fine = np.arange(0, 500, 0.01)
    assert abs(np.diff(epa_purpleair(fine, np.full(len(fine), 95)))).max() < 0.02
    assert epa_purpleair([0], [95]) == 0


def test_kohler_growth_matches_worked_values():
    growth = 1 / kohler(np.ones(4), [50, 80, 90, 95])
    assert_allclose(growth, [1.2424, 1.9697, 3.1818, 5.6061], atol=1e-4)


def test_humidity_pinned_at_100_is_not_believed():
    assert_allclose(kohler([30, 30, 30], [50, 100, 99.9]), 30 / 1.2424, rtol=1e-4)


def test_growth_does_not_jump_when_every_hygrometer_nears_saturation():
    assert kohler([100] * 9, [98] * 9) == pytest.approx(kohler([100] * 9, [99] * 9))


def test_a_hygrometer_stuck_low_is_not_believed():
    sensors, stations = town()
    sensors["rh"] = np.where(sensors.index == 5, 1, 85)
    table = mapped(sensors, stations, first_step="kohler").sensors
    np.testing.assert_allclose(table.corrected / table.raw, 18.536 / 44, rtol=1e-3)
