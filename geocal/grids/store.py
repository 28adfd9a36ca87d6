"""Layers in the private archive, so that hours can be rebuilt after their files have gone."""

import io
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from affine import Affine

from geocal.errors import InputError
from geocal.mapping.layers import Layer
from geocal.storage import FORMAT, write_bytes


@dataclass(frozen=True)
class Stored:
    """A layer's file, which is named `<key>_<mark>_<digest>.npz`.

    The key is a layer's name or a field's time, and the mark names the file that it was read from.
    """

    path: Path

    @property
    def mark(self) -> str:
        return self.path.stem.rsplit("_", 2)[1]

    @property
    def digest(self) -> str:
        return self.path.stem.rsplit("_", 2)[2]

    def load(self) -> Layer:
        try:
            with np.load(self.path) as file:
                if file["format"] > FORMAT:
                    raise InputError(f"{self.path} has a newer format. Upgrade geocal.")
                return Layer(file["values"], Affine(*file["transform"].tolist()), str(file["crs"]))
        except (BadZipFile, ValueError, EOFError):
            raise InputError(f"{self.path} is damaged. Delete it, and run again.") from None


class Store(dict[str, Stored | Layer]):
    """Layers by key, in a folder; or with none, in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        paths = sorted(folder.glob("*_*_*.npz")) if folder else []
        super().__init__({path.stem.rsplit("_", 2)[0]: Stored(path) for path in paths})

    def holds(self, key: str, mark: str) -> bool:
        return isinstance(found := self.get(key), Stored) and found.mark == mark

    def put(self, key: str, mark: str, layer: Layer) -> None:
        if self.folder is None:
            self[key] = layer
            return
        place = np.array(layer.transform[:6])
        content, path = io.BytesIO(), self.folder / f"{key}_{mark}_{layer.digest}.npz"
        np.savez(content, format=FORMAT, values=layer.values, transform=place, crs=layer.crs)
        write_bytes(path, content.getvalue(), durable=True)
        if self.get(key) != Stored(path):
            self.drop(key)
        self[key] = Stored(path)

    def drop(self, key: str) -> None:
        if isinstance(found := self.pop(key, None), Stored):
            found.path.unlink()


def loaded(held: Stored | Layer) -> Layer:
    return held.load() if isinstance(held, Stored) else held
