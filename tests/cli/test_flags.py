"""No flag of any command is silently dropped."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from geocal import run_hours
from geocal.cli import app
from geocal.errors import InputError


def flags_with_values(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags_with_values(inner, (*words, name))
    for flag in command.params:
        if flag.param_type_name == "option" and not flag.is_flag:
            yield words, flag


def refusal(*words):
    error = CliRunner().invoke(app, words).exception
    assert isinstance(error, InputError), words
    return str(error)


def test_every_flag_of_one_value_is_refused_when_repeated_unless_it_lists():
    found = list(flags_with_values(get_command(app)))
    assert {("run",), ("sync",), ("colocate", "fit")} <= {words for words, _ in found}
    for words, flag in found:
        name = flag.opts[0]
        if "A,B" in f"{flag.metavar} {flag.help}":
            assert flag.multiple, (words, name)
        elif not flag.multiple:
            assert f"{name} is repeated" in refusal(*words, name, "1", f"{name}=2")


def test_the_values_of_a_list_are_joined(tmp_path):
    (path := tmp_path / "region.toml").write_text('stations = "stations.csv"')
    words = "check", "--offline", "--pollutant", "no2", "--pollutant=pm10,o3", "--", str(path)
    printed = CliRunner().invoke(app, words).output
    assert re.findall(r"The region: (\S+)", printed) == ["NO₂", "PM10", "O₃"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("run --no-publish-sensors --publish-sensors", "--publish-sensors is repeated"),
        ("run --covariate a=x.tif --covariate a=y.tif", "names a twice"),
        ("run --out a --out a --watch --watch --from-archive", "follows the clock"),
    ],
)
def test_what_a_repeat_is_told(words, said):
    assert said in refusal(*words.split())


def test_a_value_that_looks_like_a_flag_is_no_repeat():
    assert "does not exist" in refusal("run", "absent.toml", "--out", "--out")


def test_an_empty_folder_is_not_taken_for_the_working_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Give --out" in refusal("run", "--stations", "s.csv", "--out", "")
    with pytest.raises(InputError, match="Give `out`"):
        run_hours(None, "s.csv", out="")


def test_two_pollutants_with_no_comma_are_refused():
    assert "one or more of" in refusal("run", "--out", "maps", "--pollutant", "pm25 pm10")
