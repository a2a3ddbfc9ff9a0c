"""The report's figures as files. The driver gathers what each shows, and workers draw it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rovedist.cluster.pool import Pool
from rovedist.report.figures.drawing import FORMATS, Drawing, render
from rovedist.report.figures.gallery import FIGURES
from rovedist.store.files import write_bytes
from rovedist.store.pickled_file import PickledFile, write_pickled


def files_of(name: str) -> list[str]:
    return [f"figures/{name}.{suffix}" for suffix in FORMATS]


def start_figures(
    drawings: Mapping[str, Callable[[], Drawing]], folder: Path, pool: Pool
) -> Callable[[], dict[str, bytes]]:
    """Returns a function that waits for the files, and gives the PNGs by name."""
    under_way: list[tuple[str, PickledFile, Iterator[tuple[int, tuple[bytes, ...]]]]] = []
    for name in filter(drawings.__contains__, FIGURES):
        pickled = write_pickled(drawings[name](), folder / f".{name}")
        under_way.append((name, pickled, pool.map("figure", render, [pickled])))

    def finish() -> dict[str, bytes]:
        images = {}
        (folder / "figures").mkdir(mode=0o700, exist_ok=True)
        for name, pickled, batch in under_way:
            [(_, contents)] = batch
            Path(pickled.file).unlink()
            if contents:
                for file, content in zip(files_of(name), contents, strict=True):
                    write_bytes(folder / file, content)
                images[name] = contents[0]
        return images

    return finish
