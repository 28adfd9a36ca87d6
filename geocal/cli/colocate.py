"""geocal colocate fit | apply | compare | models"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from geocal.cli.campaign_flags import (
    READING_FLAGS,
    CampaignFiles,
    CampaignFlags,
    Cleaning,
    Data,
    Id,
    Time,
    check_cells,
    read_campaigns,
)
from geocal.cli.console import track
from geocal.cli.declaring import command, joined
from geocal.cli.file_flags import FileFlags, file_flags
from geocal.cli.flags import Text, Texts
from geocal.errors import InputError

colocate = typer.Typer(
    help="Calibrate sensors that stood beside a reference instrument.\n\n"
    "Example: geocal colocate fit beside.csv --time time --reference no2_ppb "
    "--inputs no2_mv,temperature,rh --out no2.skops",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@colocate.command()
@command
def fit(
    data: Data,
    *,
    out: Annotated[Path, "The model file to write."],
    model: Annotated[str, "A name from: geocal colocate models."] = "auto",
    flags: CampaignFlags,
    cleaning: Cleaning,
    files: CampaignFiles,
) -> None:
    """Score a model forward in time, fit it on every row, and save it.

    Example: geocal colocate fit beside.csv --time time --reference no2_ppb --inputs
    no2_mv,temperature,rh --model auto --out no2.skops
    """
    from geocal import colocation
    from geocal.colocation.catalogue import model_name

    name = model_name(model)
    _check_output(out, [*data, *flags.get("reference_file", [])])
    (campaign,) = read_campaigns([data], flags, cleaning, files)
    check_cells(flags, [name])
    fitted = colocation.fit(campaign, name)
    colocation.save_model(fitted, out)
    about = fitted.description
    unit = f" {fitted.unit}" if fitted.unit else ""
    scores = {key: "unknown" if v is None else f"{v:z.3g}" for key, v in about.scores.items()}
    lines = [
        *about.notes,
        f"Trained on the first 70% and tested on the rest, {name} has RMSE {scores['rmse']}{unit}, "
        f"MAE {scores['mae']}, bias {scores['bias']} and R² {scores['r2']}.",
        f"Fitted on all {about.rows:,} complete rows, {about.start} to {about.end}. Wrote {out}",
    ]
    typer.echo("\n".join(lines))
    for device, own in about.device_scores.items():
        typer.echo(f"  {device}: RMSE {own['rmse']:.3g}{unit} and bias {own['bias']:z.3g}.")


@colocate.command()
@command
def apply(
    model: Annotated[Path, "MODEL", "A file that fit wrote."],
    data: Data,
    *,
    out: Annotated[Path, "The CSV file to write."],
    time: Time = None,
    id: Id = None,
    files: Annotated[FileFlags, file_flags(only=READING_FLAGS)],
) -> None:
    """Write every row again with `calibrated`, its 90% interval and a flag.

    Example: geocal colocate apply no2.skops deployed.csv --out calibrated.csv
    """
    from geocal.colocation import calibrate_files, load_model
    from geocal.spreadsheet import write_csv

    _check_output(out, [str(model), *data])
    table = calibrate_files(load_model(model), data, time, id, files.options())
    write_csv(table, out)
    counts = table["calibrated_flag"].value_counts()
    flags = ", ".join(f"{count:,} {flag}" for flag, count in counts.items())
    typer.echo(f"Calibrated {table['calibrated'].count():,} of {len(table):,} rows ({flags}).")
    if "stuck" in counts:
        typer.echo("A signal that repeats one value for hours is stuck, and is not calibrated.")
    typer.echo(f"Wrote {out}")


@colocate.command()
@command
def compare(
    data: Data,
    *,
    models: Annotated[Text, "A,B,C", "Names, or all. By default the usual few.", joined] = None,
    split: Annotated[
        Text,
        "forward|blocks|random",
        "By default forward. The other two flatter, as the papers do.",
    ] = None,
    test: Annotated[
        Texts, "FILE", "Test on another site or season instead. May be repeated."
    ] = None,
    out: Annotated[Path, "The HTML report to write."] = Path("colocation.html"),
    json: Annotated[Path | None, "Also write every score to this file."] = None,
    flags: CampaignFlags,
    cleaning: Cleaning,
    files: CampaignFiles,
) -> None:
    """Rank models on held-out rows, study the best, and write a report.

    Example: geocal colocate compare beside.csv --time time --reference no2_ppb --inputs
    no2_mv,temperature,rh --out report.html
    """
    from geocal import colocation
    from geocal.report.colocation_page import report
    from geocal.storage import to_json, write_text

    sources = [*data, *flags.get("reference_file", []), *(test or [])]
    _check_output(out, sources)
    if json:
        _check_output(json, sources)
        if json.resolve() == out.resolve():
            raise InputError(f"--json and --out are both {out}. Name two files.")
    names = None if models is None else [name.strip() for name in models.split(",")]
    campaign, *other = read_campaigns([data, test] if test else [data], flags, cleaning, files)
    comparison = colocation.compare(campaign, names, split, other[0] if other else None, track)
    check_cells(flags, comparison.trials)
    typer.echo("\n".join(comparison.account))
    unit = f" Errors are in {campaign.unit}." if campaign.unit else ""
    typer.echo(f"Held out: {comparison.basis}.{unit}")
    ranking = comparison.table[["rank", "model", "rmse", "mae", "bias", "r2", "r", "epa", "eu"]]
    typer.echo(
        ranking.fillna(math.nan).to_string(index=False, na_rep="-", float_format="{:z.3f}".format)
    )
    shown = [comparison.best] if models in (None, "all") else list(comparison.trials)
    for caption, table in comparison.targets(shown).items():
        typer.echo(f"\n{caption}\n{table.to_string(index=False)}")
    typer.echo("\n".join(["", *comparison.headlines]))
    if comparison.skipped:
        typer.echo(f"Not suited to these inputs (see the report): {', '.join(comparison.skipped)}")
    comparison = comparison.with_studies(track)
    if json:
        write_text(json, to_json(comparison.to_dict()))
    write_text(out, report(comparison))
    typer.echo(f"Wrote {out}" + (f" and {json}" if json else ""))


@colocate.command("models")
def list_models() -> None:
    """List the models by name.

    Example: geocal colocate models
    """
    from geocal.colocation import MODELS

    for name, recipe in MODELS.items():
        typer.echo(f"{name:<19}{recipe.source:<14}{recipe.summary}")


def _check_output(out: Path, sources: Sequence[str]) -> None:
    """Refuse, before any work, an output that would take the place of data."""
    from geocal.readings import containers

    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    if out.exists() and any(out.samefile(str(each.content)) for each in containers(sources)):
        raise InputError(f"{out} is also an input, and would be overwritten. Name another file.")
