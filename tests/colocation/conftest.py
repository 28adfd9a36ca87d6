import pandas as pd
import pytest
from typer.testing import CliRunner

from geocal.cli.colocate import colocate as app
from geocal.colocation import fit, simulate_colocation
from tests.colocation.campaigns import campaign_of


@pytest.fixture(scope="session")
def table():
    """Six simulated weeks of one device."""
    return simulate_colocation()


@pytest.fixture(scope="session")
def auto(table):
    """The default model, fitted on the first 700 hours."""
    return fit(campaign_of(table[:700]))


@pytest.fixture
def colocate(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. Tables among its words become files."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        line = []
        for place, word in enumerate(words):
            if isinstance(word, pd.DataFrame):
                word.to_csv(f"table{place}.csv", index=False)
                word = f"table{place}.csv"
            line.append(str(word))
        done = CliRunner().invoke(app, line, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return run
