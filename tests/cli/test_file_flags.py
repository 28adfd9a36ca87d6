import pytest
import typer

from geocal.cli.declaring import command
from geocal.cli.file_flags import FLAGS, NetworkFiles
from geocal.errors import InputError
from geocal.settings import FileOptions


def flags(*words):
    app, seen = typer.Typer(), []

    @app.command()
    @command
    def read(*, files: NetworkFiles):
        seen.append(files)

    app(words, standalone_mode=False)
    return seen[0]


def test_a_tables_own_flag_wins():
    files = flags(
        *["--timezone", "Asia/Taipei", "--station-timezone", "UTC", "--station-stamp", "end"],
        *["--missing", "-200", "--missing", "off", "--sensor-columns", "id=Serial,value=PM2,5"],
    )
    missing, columns = ("-200", "off"), {"id": "Serial", "value": "PM2,5"}
    assert files.options("station") == FileOptions(timezone="UTC", stamp="end", missing=missing)
    assert files.options("sensor") == FileOptions(
        timezone="Asia/Taipei", missing=missing, columns=columns
    )


def test_each_setting_has_its_flag():
    assert set(FLAGS) == set(FileOptions.model_fields) - {"inputs"}


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--encoding", "klingon", "not an encoding"),
        ("--stamp", "middle", "'start' or 'end'"),
        ("--columns", "Serial", "NAME=HEADER"),
        ("--columns", "serial=id", "'id', 'time'"),
    ],
)
def test_bad_values_are_named(flag, value, message):
    with pytest.raises(InputError, match=message):
        flags(flag, value).options("sensor")
