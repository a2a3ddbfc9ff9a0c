"""Which figures a run's contents allow, and their files."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from rovedist.analysis.simulation import OBSERVED, cells_of
from rovedist.report.contents import Contents
from rovedist.report.fit_figures import convergence_figure, estimates_figure, responses_figure
from rovedist.report.map_figures import memory_figure, tracks_figure
from rovedist.report.maps import Blocks
from rovedist.report.pattern_figures import displacement_figure, revisits_figure, steps_figure
from rovedist.report.style import save, styled
from rovedist.report.validation_figures import calibration_figure, forest_figure
from rovedist.store import optimum
from rovedist.store.run import FULL, model_path
from rovedist.store.swarms import SwarmLog

FIGURES = (
    "estimates",
    "responses",
    "tracks",
    "displacement",
    "steps",
    "revisits",
    "memory",
    "animals",
    "calibration",
    "convergence",
)


def _figures(contents: Contents, preference: Blocks | None) -> Iterator[tuple[str, Figure | None]]:
    run, fits, simulation = contents.run, contents.fits, contents.simulation
    study = run.study
    models = [OBSERVED, *(simulation.models if simulation else [])]
    first_runs = {model: list(cells_of(run, model, runs=1)) for model in models}
    yield "tracks", tracks_figure(study, first_runs, preference)
    if fits:
        yield "estimates", estimates_figure(fits)
        yield "responses", responses_figure(study, fits, contents.spaces)
    if simulation:
        yield "displacement", displacement_figure(study, simulation.patterns, first_runs)
        yield "steps", steps_figure(simulation.patterns, study.grid.cell)
        yield "revisits", revisits_figure(simulation.patterns, study.interval)
    if contents.has_memory_maps and (maps := optimum.read_memory(run, contents.followed)):
        snapshots = [
            {block: both[0, snapshot] for block, both in maps.items()}
            for snapshot in range(optimum.SNAPSHOTS)
        ]
        yield "memory", memory_figure(study, contents.followed, snapshots)
    if contents.validation:
        model, pooled = next(iter(fits.items()))
        yield "animals", forest_figure(contents.validation, pooled, model)
        yield "calibration", calibration_figure(contents.validation.calibration)
    if generations := SwarmLog(run, FULL).generations():
        refinement = run.notes(model_path(FULL)).get("refinement", [])
        best = contents.result.fit.loglik if contents.result else None
        yield "convergence", convergence_figure(generations, refinement, best)


def write_figures(contents: Contents, preference: Blocks | None, folder: Path) -> dict[str, bytes]:
    """Save each figure as PNG and PDF, remove those that no longer hold, and return the PNGs."""
    images = {}
    with styled():
        for name, figure in _figures(contents, preference):
            if figure:
                save(figure, folder, name)
                images[name] = (folder / f"{name}.png").read_bytes()
    for name in (name for name in FIGURES if name not in images):
        for suffix in ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    return images
