import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import shapely
import xarray

from geocal import Area, Grid, InputError
from geocal.grids.fields import Extent
from geocal.grids.layers import Layers
from geocal.settings import Region
from geocal.times import HOUR
from tests.grids.made import model, write_raster
from tests.towns import START

# Across the Greenwich meridian, where longitudes from 0 to 360 have their seam.
LONDON = Extent(Grid(Area.within(shapely.box(-0.6, 51.2, 0.4, 51.8))), 20_000)
PLACES = np.array([[-0.4, 51.3], [-0.02, 51.5], [0.3, 51.7]])
LON, LAT = np.arange(-3, 3, 0.25), np.arange(50, 53, 0.25)
TIMES = pd.date_range(START, periods=4, freq="h")


def hill(lon, lat):
    return 600 + 300 * np.clip((lon + 180) % 360 - 180, -2, 2) + 200 * np.clip(lat - 51.5, -1, 1)


def haze(lon, lat, time):
    return 30 + 8 * np.clip(lon, -3, 3) * (1 + (time - START) / HOUR) / 4 + 5 * (lat - 51.5)


@pytest.fixture(autouse=True)
def in_the_files_units(monkeypatch):
    monkeypatch.setattr(Layers, "_standardised", lambda self, name, layer: layer)


def layer(name, hour=START, extent=LONDON, **settings):
    return Layers.read(Region.checked(settings), extent, (hour, hour)).of(hour)[name]


def assert_is_haze(background, hour=START + HOUR, **settings):
    found = layer("background", hour, background=background, **settings).sample(PLACES, "EPSG:4326")
    np.testing.assert_allclose(found, haze(*PLACES.T, hour + HOUR / 2), atol=0.1)


@pytest.mark.parametrize(
    "form",
    [
        {"bounds": (-2, 50, 2, 53)},
        {"bounds": (-1.2, 50.9, 1, 52.2), "step": 0.001},
        {"bounds": (0, -90, 360, 90), "step": 0.25},
        {"bounds": (400_000, 50_000, 650_000, 300_000), "step": 500, "crs": "EPSG:27700"},
        {"bounds": (-2, 50, 2, 53), "unit": "ft"},
    ],
    ids=["degrees", "fine", "global", "projected", "feet"],
)
def test_heights_are_read_from_any_raster(tmp_path, form):
    scale = 0.3048 if "unit" in form else 1
    path = write_raster(tmp_path / "a.tif", lambda *at: hill(*at) / scale, **form)
    found = layer("elevation", elevation=path)
    np.testing.assert_allclose(found.sample(PLACES, "EPSG:4326"), hill(*PLACES.T), atol=2)
    assert found.values.size < 100_000


@pytest.mark.parametrize(("unit", "factor"), [("km", 1000), ("m", 1)])
def test_low_heights_are_taken_in_the_unit_that_is_stated(tmp_path, unit, factor):
    path = write_raster(tmp_path / "a.tif", lambda *at: hill(*at) / 1000, (-2, 50, 2, 53))
    found = layer("elevation", elevation={"files": path, "unit": unit}).sample(PLACES, "EPSG:4326")
    np.testing.assert_allclose(found, factor * hill(*PLACES.T) / 1000, rtol=0.01)


@pytest.mark.parametrize("step", [0.002, 0.02], ids=["averaged", "coarse"])
@pytest.mark.parametrize(
    ("name", "fill"),
    [
        *((name, fill) for name in ("elevation", "background", "roads") for fill in (9999, -9999)),
        *(("background", fill) for fill in (-1, 999, 5555, 1e20)),
        ("roads", -3.4e38),
    ],
)
def test_undeclared_fills_are_holes(tmp_path, name, fill, step):
    def with_holes(lon, lat):
        scattered = np.random.default_rng(0).random(lon.shape) < 0.05
        return np.where((lon > 0.1) | scattered, fill, 30)

    path = write_raster(tmp_path / "a.tif", with_holes, (-1.2, 50.9, 1, 52.2), step)
    found = layer(name, **{"covariates": {name: path}} if name == "roads" else {name: path})
    assert np.nanmin(found.values) == np.nanmax(found.values) == 30
    sampled = found.sample(PLACES, "EPSG:4326", fill=False)
    np.testing.assert_allclose(sampled, [30, 30, np.nan])


def test_strips_join_up(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "a.tif", hill, (-1.2, 50.9, 1, 52.2), 0.002)
    whole = layer("elevation", elevation=path)
    monkeypatch.setattr("geocal.grids.rasters.PIXELS_PER_STRIP", 10_000)
    np.testing.assert_array_equal(layer("elevation", elevation=path).values, whole.values)


def test_undeclared_fills_in_netcdf_are_holes(tmp_path):
    made = model(lambda lon, *_: np.where(lon > -0.1, 9999, 30), TIMES, LON, LAT)
    made.to_netcdf(tmp_path / "a.nc")
    values = layer("background", background=tmp_path / "a.nc").values
    assert np.isnan(values).any()
    assert np.nanmax(values) == pytest.approx(30)


@pytest.mark.parametrize(
    ("key", "field", "form", "words"),
    [
        ("elevation", hill, {"bounds": (20, 50, 22, 53)}, "no values in the region"),
        ("elevation", lambda *_: np.nan, {}, "no values in the region"),
        ("elevation", lambda *at: 100 * hill(*at), {}, "not heights in metres"),
        ("elevation", lambda *at: hill(*at) / 1000, {}, "may be kilometres"),
        ("background", lambda x, y: 30_000 * abs(x) + 1500, {}, "its unit is wrong"),
        ("elevation", hill, {"unit": "degC"}, "not heights in metres"),
        ("background", lambda *_: 2e-8, {}, "its unit is wrong"),
        ("background", lambda *_: 20, {"unit": "ppb"}, "cannot be in the unit 'ppb'"),
    ],
)
def test_a_raster_that_cannot_be_right_is_refused(tmp_path, key, field, form, words):
    path = write_raster(tmp_path / "a.tif", field, **{"bounds": (-2, 50, 2, 53)} | form)
    with pytest.raises(InputError, match=words):
        layer(key, **{key: path})


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "absent.tif", "none_*.tif"])
def test_a_file_that_is_no_grid_is_refused(tmp_path, name):
    for damaged in "a.tif", "a.nc":
        (tmp_path / damaged).write_text("<html>Please log in</html>")
    with pytest.raises(InputError, match=r"cannot be read|does not exist|No file matches"):
        layer("background", background=tmp_path / name)


def test_cams_global_has_kilograms_falling_rows_and_three_hour_steps(tmp_path):
    lon, lat = np.arange(0, 360, 0.4), np.arange(54, 49, -0.4)
    made = model(lambda *at: 1e-9 * haze(*at), TIMES[::3], lon, lat, unit="kg m**-3")
    made = made.rename(time="forecast_period").expand_dims(forecast_reference_time=1)
    valid = ("forecast_reference_time", "forecast_period"), made.forecast_period.values[None]
    made.assign_coords(valid_time=valid, forecast_period=[0, 3]).to_netcdf(tmp_path / "a.nc")
    assert_is_haze(tmp_path / "a.nc")


def test_cams_europe_counts_hours_from_its_description(tmp_path):
    made = model(haze, TIMES, LON % 360, LAT[::-1], "pm2p5_conc")
    made = xarray.concat([made, 0 * made], pd.Index([0.0, 500], name="level"))
    made["pm10_conc"] = 0 * made.pm2p5_conc
    made["time"] = "time", np.arange(4.0), {"units": "hours", "long_name": "time from 20250301"}
    made.level.attrs["units"] = "m"
    made.to_netcdf(tmp_path / "a.nc")
    assert_is_haze(tmp_path / "a.nc")


def test_geos_cf_has_a_file_for_each_mean_and_gases_as_shares(tmp_path):
    for hour in TIMES:
        made = model(
            lambda *at: haze(*at) / 1.9125e9, [hour + HOUR / 2], LON, LAT, "NO2", "mol mol-1"
        )
        made.expand_dims(lev=[72], axis=1).to_netcdf(tmp_path / f"cf.{hour:%Y%m%d_%H}30z.nc4")
    assert_is_haze(tmp_path / "cf.*.nc4", pollutant="no2")


def test_a_projected_model_has_a_position_for_each_node(tmp_path):
    i, j = np.meshgrid(np.arange(-40, 40), np.arange(-40, 40))
    lon, lat = 0.04 * i + 0.01 * j, 51.5 + 0.03 * j - 0.005 * i
    field = ("time", "y", "x"), [haze(lon, lat, time) for time in TIMES], {"units": "ug/m3"}
    places = {"longitude": (("y", "x"), lon % 360), "latitude": (("y", "x"), lat)}
    made = xarray.Dataset({"PMTF_1sigmalevel": field, **places}, {"time": TIMES.tz_convert(None)})
    made.to_netcdf(tmp_path / "a.nc")
    assert_is_haze(tmp_path / "a.nc")


def test_grib_gives_its_own_times(tmp_path):
    for hour in TIMES:
        tif = write_raster(
            tmp_path / "a.tif", lambda *at, t=hour: haze(*at, t), (-2, 50, 2, 53), 0.1
        )
        ids = f"CENTER=7 SIGNF_REF_TIME=1 REF_TIME={hour:%Y-%m-%dT%H:%M:%SZ}"
        rasterio.shutil.copy(tif, tmp_path / f"{hour:%H}.grib2", driver="GRIB", IDS=ids)
    assert_is_haze({"files": tmp_path / "*.grib2", "unit": "ug/m3"})


def write_grib(path, messages):
    """Each message is a product template's number, its values, and the field's one value."""
    parts = []
    for hour in TIMES:
        for template, values, level in messages:
            tif = write_raster(path.with_suffix(".tif"), lambda *_, v=level: v, (-2, 50, 2, 53), 1)
            rasterio.shutil.copy(
                tif,
                path,
                driver="GRIB",
                IDS=f"CENTER=7 SIGNF_REF_TIME=1 REF_TIME={hour:%Y-%m-%dT%H:%M:%SZ}",
                PDS_PDTN=template,
                PDS_TEMPLATE_ASSEMBLED_VALUES=values,
            )
            parts.append(path.read_bytes())
    path.write_bytes(b"".join(parts))
    return path


def constituent(number, micrograms, height=0):
    return 40, f"20 0 {number} 2 0 0 0 0 1 0 103 0 {height} 255 0 0", 1e-9 * micrograms


def parameter(number, micrograms):
    return 0, f"13 {number} 2 0 0 0 0 1 0 104 4 10000 255 0 0", micrograms


CAMS = [
    constituent(40009, 3, height=500),
    constituent(40009, 11),
    constituent(40009, 5, height=50),
    constituent(40008, 22),
    constituent(5, 33),
    constituent(62001, 44),
]
NAQFC = [parameter(193, 11), parameter(192, 22)]


@pytest.mark.parametrize(
    ("messages", "variable", "pollutant", "expected"),
    [
        (CAMS, None, "pm25", 11),
        (CAMS, None, "no2", 33),
        (CAMS, "MASSDEN_62001", "pm10", 44),
        (NAQFC, None, "pm25", 11),
        (NAQFC, "pmtf", "pm25", 11),
        (NAQFC, "PMTC", "pm25", 22),
    ],
)
def test_grib_gives_one_species_at_ground_level(tmp_path, messages, variable, pollutant, expected):
    background = {"files": write_grib(tmp_path / "a.grib2", messages), "variable": variable}
    found = layer("background", background=background, pollutant=pollutant)
    np.testing.assert_allclose(found.values, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("messages", "variable", "words"),
    [
        (NAQFC, "smoke", "holds PMTF, PMTC"),
        (NAQFC[1:], None, "holds PMTC"),
        ([parameter(193, 11), parameter(193, 22)], None, "several fields of PMTF"),
    ],
)
def test_grib_that_leaves_the_species_in_doubt_is_refused(tmp_path, messages, variable, words):
    background = {"files": write_grib(tmp_path / "a.grib2", messages), "variable": variable}
    with pytest.raises(InputError, match=words):
        layer("background", background=background)


@pytest.mark.parametrize(
    ("name", "hour", "index"),
    [
        ("ENS_ANALYSIS.nc", "2025-07-01T06Z", 1),
        ("europe_2024AnalisisContam.nc", "2024-01-02T13Z", 2),
    ],
)
@pytest.mark.parametrize("pollutant", ["pm25", "pm10", "o3"])
def test_real_cams_files(shared, name, hour, index, pollutant):
    import netCDF4

    path = shared / "feeds/samples/cams" / name
    with netCDF4.Dataset(path) as file:
        variable = file[f"{pollutant}_conc".replace("25", "2p5")]
        # The hour's middle lies halfway between these two fields.
        expected = variable[index : index + 2, 0, 1, 2].mean()
    extent = Extent(Grid(Area.within(shapely.box(-2.95, 38.05, -2.65, 38.25))), 20_000)
    found = layer("background", pd.Timestamp(hour), extent, background=path, pollutant=pollutant)
    assert found.sample(np.array([[-2.75, 38.15]]), "EPSG:4326") == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("stamp", ["start", "end", "bounds"])
def test_means_are_placed_by_their_stamp_or_bounds(tmp_path, stamp):
    lag = HOUR / 2 if stamp == "start" else -HOUR / 2
    made = model(lambda x, y, time: haze(x, y, time + lag), TIMES, LON, LAT)
    settings = {"files": tmp_path / "a.nc", "stamp": stamp}
    if stamp == "bounds":
        made["time_bnds"] = (
            ("time", "nv"),
            np.column_stack([made.time - HOUR.to_numpy(), made.time]),
        )
        made.time.attrs["bounds"] = "time_bnds"
        made.time.encoding["units"] = "hours since 2025-01-01"
        del settings["stamp"]
    made.to_netcdf(tmp_path / "a.nc")
    assert_is_haze(settings)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("%Y%m%dT%H00Z.tif", "*.tif"),
        ("%d-%m-%Y_%H.tif",) * 2,
        ("%Y/%m%d/%Y_%H.tif",) * 2,
        ("run20250228_12_valid%Y%m%d_%H_v2.tif", "*%Y%m%d_%H_*.tif"),
    ],
)
def test_hourly_rasters_are_timed_by_their_names(tmp_path, name, pattern):
    for hour in TIMES:
        (path := tmp_path / hour.strftime(name)).parent.mkdir(parents=True, exist_ok=True)
        write_raster(path, lambda *at, t=hour: haze(*at, t + HOUR / 2), (-2, 50, 2, 53), 0.1)
    assert_is_haze(tmp_path / pattern)
    assert layer("background", START + 5 * HOUR, background=tmp_path / pattern) is None


def test_a_variable_in_doubt_must_be_named(tmp_path):
    made = model(haze, TIMES, LON, LAT, "smoke")
    made.assign(dust=0 * made.smoke).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(InputError, match="holds smoke, dust"):
        layer("background", background=tmp_path / "a.nc")
    assert_is_haze({"files": tmp_path / "a.nc", "variable": "smoke"})
