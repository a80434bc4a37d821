"""Compiled parts, each kept as a bundle of its own under all that decided it."""

from __future__ import annotations

from pathlib import Path

from .. import bundle, cache
from ..bundle.model import Bundle
from ..errors import BundleError
from ..lower.panic_sites import Place
from ..lower.unit import Unit
from .parts import Part, reads_places


def path_of(part: Part, whole: Unit, toolchain: str) -> Path:
    # These options have done their work before the split.
    options = whole.options._replace(arch=(), features=(), instances=(), instances_alone=False)
    folder = whole.source_dir if whole.keep_lines else None
    settings = toolchain, options, whole.target, whole.ptx_version, folder
    key = cache.key(settings, part.code, list(map(_blanks(part).get, part.places)))
    return whole.cache_dir / "parts" / f"{key}.oxb"


def load(path: Path, part: Part) -> Bundle | None:
    try:
        return _moved(bundle.load(path), {new: old for old, new in _blanks(part).items()})
    except BundleError:
        return None


def store(path: Path, part: Part, built: Bundle) -> None:
    if not reads_places(built.images[0].ptx):
        cache.write(path, bundle.encode(_moved(built, _blanks(part))))


def _blanks(part: Part) -> dict[Place, Place]:
    """What is kept for each place, since an edit higher in its file moves it."""
    return {place: ("", number, 0) for number, place in enumerate(part.places)}


def _moved(built: Bundle, places: dict[Place, Place]) -> Bundle:
    (image,) = built.images
    sites = []
    for site in image.panic_sites:
        file, line, column = places.get(place := (site.file, site.line, site.column), place)
        sites.append(site._replace(file=file, line=line, column=column))
    return built._replace(images=(image._replace(panic_sites=tuple(sites)),))
