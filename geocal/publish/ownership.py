"""geocal destroys only what it made: whose a file is, and which folders a run must refuse."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import shapely

from geocal.errors import InputError
from geocal.mapping.grid import Grid
from geocal.pollutants import POLLUTANTS
from geocal.publish.folder import PRIVATE_POINTER, SITE_LIST, OutputFolder, listed_in
from geocal.publish.stored import current_summary, newest_summary, summary_if_any
from geocal.publish.summary import is_on
from geocal.settings import Region
from geocal.storage import read_record, remove, replacing_folder
from geocal.times import STAMP_PATTERN, iso
from geocal.words import counted

# The files that are replaced outside hours' folders: the product, and a phrase that ours holds.
SIGNATURES = {
    "status.json": (None, b'"last_good_hour"'),
    "index.html": ("map", b"geocal.list("),
    "hours.js": ("map", b"geocal.list("),
    "places.js": ("map", b"geocal.places("),
    "words/*.js": ("map", b"geocal.words("),
    "catalog.json": ("catalog", b'"id": "geocal"'),
    "catalog/collection.json": ("catalog", b'"id": "hourly-maps'),
    "catalog/[0-9][0-9][0-9][0-9]/catalog.json": ("catalog", b"The hours that start in"),
}
REPORT_SIGNATURE = b"content=\"default-src 'none'; img-src data:;"
# What an hour's folder holds, with the side files that GIS programs derive from it.
HOUR_FILE = re.compile(
    rf"(({'|'.join(POLLUTANTS)})(_\d{{8}}T\d{{4}}Z)?"
    r"(_categories\.(geojson|qml)|(_interval|_intercept|_slope)?\.(tif|qml))"
    r"|(sensors|stations)\.csv|points\.gpkg|map|map\.html|(summary|item)\.json)"
    r"(\.aux\.xml|\.ovr|-wal|-shm)?"
)
SITE_FILES = ("index.html", "index.htm", "index.php", "latest/summary.json")
WEB_ROOTS = ("public_html", "htdocs", "wwwroot")
# A boundary that keeps less than this share of a folder's area is another place.
SAME_PLACE_SHARE = 0.5


def check_folder(folder: OutputFolder, region: Region) -> None:
    """Refuse folders in which a run would leak, mix or overwrite something. Writes nothing."""
    _check_places(folder)
    _check_one_pollutant(folder, region.pollutant)
    if foreign := next(_foreign_files(folder, region.products), None):
        raise _not_ours(foreign, "private" if foreign.is_relative_to(folder.private) else "out")
    newest = newest_summary(folder)
    if newest and newest["pollutant"] != region.pollutant:
        raise InputError(
            f"{folder.public} holds maps of {newest['pollutant']}, and a folder holds one "
            f"pollutant. Give {region.pollutant} another `out`, or list both in `pollutant`."
        )
    if newest and newest["simulated"] != region.simulated:
        kind = "simulated" if newest["simulated"] else "real"
        raise InputError(
            f"{folder.public} holds {kind} maps, and simulated and real ones must not mix. "
            "Give another `out`."
        )


def check_site(top: OutputFolder, region: Region) -> None:
    """`check_folder` for the top of a site of several pollutants."""
    public = top.public
    private = top.private
    _check_apart(public, private)
    if top.site:
        raise InputError(
            f"{public} is one pollutant's folder in a site. Give `out` the site, "
            f'{top.site.public}, or choose `pollutant="{top.pollutant}"`.'
        )
    newest = current_summary(top)
    archived = [name for name in POLLUTANTS if (private / "archive" / name).is_dir()]
    name = newest["pollutant"] if newest else next(iter(archived), region.pollutant)
    used = {public: newest, private: archived or top.recall()}
    if moves := [f"{path} to {path / name}" for path, is_used in used.items() if is_used]:
        raise InputError(
            f"{public if newest else private} is of {name} alone, and a site of several pollutants "
            f"has a folder for each. To keep what it holds, move {' and '.join(moves)}. Or give "
            "another `out`."
        )
    for part in (part for part in top.parts() if not (part.private / "folder.json").exists()):
        former = part.pointed() or Path(f"{part.public}.private")
        owner = read_record(former / "folder.json").get("public")
        if owner and (former / owner).resolve() == part.public:
            raise InputError(
                f"The private folder of {part.public} is {former}, but this site's is {private}. "
                f"Move it to {part.private}, or check `private`."
            )
    _check_places(top)
    if (public / SITE_LIST).exists() and not _is_signed(public / SITE_LIST, b'"site": "geocal"'):
        raise _not_ours(public / SITE_LIST, "out")
    for file in "status.json", "index.html", "catalog.json":
        if SIGNATURES[file][0] in (None, *region.products):
            check_own(public, file)


def _check_one_pollutant(folder: OutputFolder, pollutant: str) -> None:
    if folder.pollutant not in (None, pollutant):
        raise InputError(
            f"{folder.public} is its site's folder for {folder.pollutant}, not {pollutant}. Give "
            f'`pollutant="{folder.pollutant}"`, or another `out`.'
        )
    has_parts = any((folder.private / name / "folder.json").exists() for name in POLLUTANTS)
    if listed_in(folder.public) or (has_parts and not folder.recall()):
        raise InputError(
            f"{folder.public} is a site with a folder for each pollutant. To map {pollutant} alone "
            f'in it, list that as pollutant = ["{pollutant}"], or give `out` '
            f"{folder.public / pollutant}. Otherwise give another `out`."
        )


def check_place(folder: OutputFolder, grid: Grid) -> None:
    """Refuse to replace the maps of another place."""
    newest = newest_summary(folder)
    if newest is None or is_on(newest, grid):
        return
    if kept := folder.area():
        old, new = (area.outline(kept.crs) for area in (kept, grid.area))
    else:
        old = shapely.box(*newest["bounds"])
        new = grid.area.outline(newest["crs"]).envelope
    if old.intersection(new).area < SAME_PLACE_SHARE * old.area:
        raise another_place(folder)


def another_place(folder: OutputFolder) -> InputError:
    return InputError(
        f"{folder.public} holds the maps of another place, which this run would replace. Give "
        f"another `out`. To replace them on purpose, delete {folder.public} first."
    )


def check_grid(
    folder: OutputFolder, grid: Grid, redone: Collection[pd.Timestamp], is_inferred: bool = False
) -> None:
    """Refuse a new grid, unless every hour on the old one is among those to be `redone`.

    One that `is_inferred` from the readings never replaces that of maps whose extent was lost.
    """
    if redone:
        folder.check_fetched(min(redone))
    newest = newest_summary(folder)
    if newest is None or is_on(newest, grid):
        return
    if is_inferred and folder.area() is None:
        raise InputError(
            f"These readings would give another grid than the maps in {folder.public}, whose "
            "extent was kept in its private folder. Name that with `private`, or give "
            "`boundary` or another `out`."
        )
    check_place(folder, grid)
    folder.check_fetched(None)
    others = ((h, summary_if_any(folder.hour(h))) for h in folder.hours() if h not in redone)
    if left := [hour for hour, summary in others if summary and not is_on(summary, grid)]:
        raise InputError(
            f"{folder.public} has {counted(len(left), 'hour')} from {iso(left[0])} on another grid "
            f"({newest['resolution_m']:g} m in {newest['crs']}), which this run would leave mixed "
            "with its own. Keep the boundary, resolution and CRS, or give another `out`. To change "
            "the grid on purpose, map every hour again with `from_archive` and no `start`, having "
            "deleted any hours that the archive lacks."
        )


def is_report(path: Path) -> bool:
    named = path.name == "period.html" or path.match(f"{STAMP_PATTERN}.html")
    return path.is_file() and (named or REPORT_SIGNATURE in path.read_bytes())


@contextmanager
def replacing_hour(target: Path) -> Iterator[Path]:
    """Yield an empty folder that then replaces an hour's. Files that users put there stay."""
    with replacing_folder(target) as path:
        yield path
        _copy(_users_files(target), path)


def remove_hour(target: Path) -> None:
    """Delete an hour's folder. Files that users put there move to a folder beside it."""
    if theirs := _users_files(target):
        (kept := target.with_name(f"{target.name}.kept")).mkdir(exist_ok=True)
        _copy(theirs, kept)
    remove(target)


def _users_files(hour: Path) -> list[Path]:
    return [entry for entry in hour.glob("*") if not HOUR_FILE.fullmatch(entry.name)]


def _copy(entries: list[Path], folder: Path) -> None:
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, folder / entry.name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(entry, folder, follow_symlinks=False)


def _foreign_files(folder: OutputFolder, products: Collection[str]) -> Iterator[Path]:
    """What a run would overwrite or delete, and geocal did not write."""
    public = folder.public
    private = folder.private
    in_use = folder.has_hours() or (public / "now/summary.json").exists()
    for pattern, (product, signature) in SIGNATURES.items():
        # A catalogue that exists is kept up, whatever this run's products.
        upkept = product == "catalog" and has_catalog(folder)
        if product in (None, *products) or upkept or not in_use:
            yield from (path for path in public.glob(pattern) if not _is_signed(path, signature))
    if not (in_use or folder.status()):
        yield from (path for name in ("latest", "now") for path in public.glob(f"{name}/*"))
    if not folder.recall():
        ours = {path.parent for path in private.glob(f"hours/{STAMP_PATTERN}/summary.json")}
        ours.update(path for path in folder.gap_logs() if _is_signed(path, b'"fingerprints"'))
        used = (
            *private.glob("hours/*"),
            *private.glob("gaps/*"),
            *private.glob("last-failure.txt"),
        )
        yield from (path for path in used if path not in ours)


def check_own(public: Path, name: str) -> None:
    """Refuse to replace one of the `SIGNATURES` files, in a folder that no run has checked."""
    if (path := public / name).exists() and not _is_signed(path, SIGNATURES[name][1]):
        raise _not_ours(path, "out")


def _not_ours(path: Path, key: str) -> InputError:
    return InputError(
        f"{path} was not written by geocal, which would replace it. Move it away, or give "
        f"`{key}` a folder of its own."
    )


def has_catalog(folder: OutputFolder) -> bool:
    path = folder.public / "catalog.json"
    return path.exists() and _is_signed(path, SIGNATURES["catalog.json"][1])


def _is_signed(path: Path, signature: bytes) -> bool:
    """A file that was emptied or zeroed is nobody's loss."""
    content = path.read_bytes() if path.is_file() else b"a folder"
    return signature in content or not content.strip(b"\0")


def _check_places(folder: OutputFolder) -> None:
    public = folder.public
    private = folder.private
    for path in public, private:
        if not next(each for each in (path, *path.parents) if each.exists()).is_dir():
            raise InputError(f"{path} cannot be a folder, as a file is in the way. Choose another.")
    _check_apart(public, private)
    if inside := next(public.glob("*.private/folder.json"), None):
        raise InputError(
            f"{public} holds the private folder {inside.parent}, which would be published with "
            "it. Move that away and name it with `private`, or give another `out`."
        )
    if folder.chosen_private is None:
        # A pointer is relative, so after a move it can lead anywhere, even into a web root.
        if (public / PRIVATE_POINTER).exists() and not private.exists():
            raise InputError(
                f"The private folder of {public} is not at {private}. If either was moved, say "
                "where it is with `private`."
            )
        if private == folder.sibling and (site := site_around(private)):
            raise InputError(
                f"The private folder {private} would lie inside the web site {site}, and be "
                "uploaded with it. Give `private` a folder outside it."
            )
    owner = folder.recall().get("public")
    if owner and private != folder.sibling:
        other = (private / owner).resolve()
        if other != public and other.exists():
            raise InputError(f"{private} belongs to {other}. Give {public} its own `private`.")


def _check_apart(public: Path, private: Path) -> None:
    if private.is_relative_to(public) or public.is_relative_to(private):
        raise InputError(
            f"The private folder {private} and the public {public} must not hold each other. "
            "Give another `private`."
        )
    if around := next(filter(listed_in, (private, *private.parents)), None):
        raise InputError(
            f"The private folder {private} would lie inside the site {around}, and be published "
            "with it. Give another `out`, or give `private` a folder outside it."
        )


def site_around(path: Path) -> Path | None:
    """The web site that a path lies in, if it is known to lie in one."""
    # A page that was once saved into one of these does not make it a site.
    general = Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path(path.anchor)
    for parent in path.parents:
        if parent in general:
            break
        has_files = any((parent / name).exists() for name in SITE_FILES)
        if parent.name in WEB_ROOTS or has_files or listed_in(parent):
            return parent
    return None
