"""The report's figures as files. The driver gathers what each shows, and workers draw it."""

from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from rovedist.cluster.pool import Pool
from rovedist.report.figures.drawing import FORMATS, Drawing, render
from rovedist.report.figures.gallery import FIGURES
from rovedist.report.manifest import Manifest, key_of
from rovedist.store.posted import Posted, post


def files_of(name: str) -> list[str]:
    return [f"figures/{name}.{suffix}" for suffix in FORMATS]


def start_figures(
    drawings: Mapping[str, Callable[[], Drawing]], manifest: Manifest, pool: Pool
) -> Callable[[], dict[str, bytes]]:
    """Returns a function that waits for the files, and gives the PNGs by name."""
    images, library = dict[str, bytes](), version("matplotlib")
    under_way: list[tuple[str, str, Posted, Iterator[tuple[int, tuple[bytes, ...]]]]] = []
    for name in filter(drawings.__contains__, FIGURES):
        drawing = drawings[name]()
        key = key_of(name, drawing, library)
        if kept := manifest.keep(key, files_of(name)):
            images[name] = kept[files_of(name)[0]]
        else:
            posted = post(drawing, manifest.stage / f".{name}")
            under_way.append((name, key, posted, pool.map("figure", render, [posted])))

    def finish() -> dict[str, bytes]:
        for name, key, posted, batch in under_way:
            [(_, contents)] = batch
            Path(posted.file).unlink()
            if contents:
                manifest.write(key, dict(zip(files_of(name), contents, strict=True)))
                images[name] = contents[0]
        return images

    return finish
