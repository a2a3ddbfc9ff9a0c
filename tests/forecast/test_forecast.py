import csv
import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from scipy.stats import norm

from rovedist.cli.main import main
from rovedist.cluster.pool import InProcess
from rovedist.commands.forecast import forecast
from rovedist.errors import InputError
from rovedist.model.kernels.movement import movement
from rovedist.model.simulator import Simulator
from rovedist.simulation.synthetic import TERMS
from rovedist.simulation.terrain import EndOfData, Terrain, extent_around
from rovedist.store.run import Run
from tests.runs import edit

MIDDLE = ("middle", 4_303_210, 2_996_790)


def projected(shape, source, target):
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(shape, transformer.transform, interleaved=False)


def cells_of(path):
    """The use, x and y of each cell of a map."""
    with rasterio.open(path) as file:
        use = file.read(1).astype(float)
        rows, cols = np.indices(use.shape) + 0.5
        corner = file.transform
        return use, corner.c + cols * corner.a, corner.f + rows * corner.e


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_good_site_ranks_first_in_another_region(quick, raster, sites_file, tmp_path):
    """Synthetic layers in another system: 15 km square, with forest in the west."""
    place = {"left": 500_007.0, "top": 4_200_011.0, "crs": "EPSG:32633"}
    forest = np.tile(np.arange(600) < 300, (600, 1)).astype(float)
    forest[280:320, 160:200] = np.nan
    layers = {"forest": raster("f", forest, **place), "slope": raster("s", 0 * forest, **place)}
    sites = sites_file(("poor", 511_500, 4_192_500), ("good", 503_500, 4_192_500))
    found = quick(sites=sites, layers=layers, runs=30, days=10)

    poor, good = found.sites
    assert (good["rank"], poor["rank"]) == (1, 2)
    forest = Run(quick.args[0]).finished_fit().estimates["habitat.forest"]
    coefficient, error = forest.estimate, (forest.upper - forest.estimate) / 1.96
    assert good["chance_best"] == pytest.approx(norm.cdf(coefficient / error), abs=0.04)
    assert good["habitat_score"] - poor["habitat_score"] == pytest.approx(coefficient, rel=0.05)
    assert any("ranking" in line for line in found.warnings) == (good["chance_best"] < 0.95)
    assert [row["rank"] for row in table(tmp_path / "out/sites.csv")] == ["2", "1"]

    with rasterio.open(tmp_path / "out/good.tif") as file:
        assert (file.crs.to_epsg(), file.res) == (32633, (25, 25))
        assert (file.bounds.left - 500_007) % 25 == (file.bounds.top - 4_200_011) % 25 == 0
    use, x, y = cells_of(tmp_path / "out/good.tif")
    assert use.sum() == pytest.approx(1, abs=1e-6)
    sea = (np.abs(x - 504_507) < 500) & (np.abs(y - 4_192_511) < 500)
    shore = (np.abs(x - 503_994) < 5) & (np.abs(y - 4_192_511) < 100)
    assert sea.sum() == 1600 and not use[sea].any() and use[shore].min() > 0

    features = json.loads((tmp_path / "out/good.geojson").read_text())["features"]
    assert [feature["properties"]["percent"] for feature in features] == [95, 50]
    for feature in features:
        outline, percent = (
            shapely.geometry.shape(feature["geometry"]),
            feature["properties"]["percent"],
        )
        assert outline.is_valid and all(p.exterior.is_ccw for p in shapely.get_parts(outline))
        outline = projected(outline, 4326, 32633)
        assert use[shapely.contains_xy(outline, x, y)].sum() == pytest.approx(
            percent / 100, abs=0.01
        )
        assert outline.area / 1e6 == pytest.approx(good[f"range_{percent}_km2"], rel=1e-3)


def test_edge_boundary_and_novel_habitat_are_reported(quick, raster, sites_file, tmp_path):
    """Far from the fitted tracks, on synthetic layers 30 km wide with pinholes of no data."""
    slope = np.zeros((400, 1200))
    slope[5::20, 5::20], slope[:, 1000:] = np.nan, -4.5
    forest = np.ones((400, 1200))
    layers = {"slope": raster("s", slope, 5.3e6), "forest": raster("f", forest, 5.3e6)}
    park = projected(shapely.box(5_305_000, 2_990_000, 5_315_000, 3_000_000), 3035, 4326)
    (tmp_path / "park.geojson").write_text(shapely.to_geojson(park))
    places = {"inland": 5_310_010, "edge": 5_300_010, "fence": 5_314_990, "steep": 5_328_010}
    sites = sites_file(*((name, x, 2_995_010) for name, x in places.items()))
    found = quick(sites=sites, layers=layers, boundary=tmp_path / "park.geojson", runs=20)

    inland, edge, fence, steep = found.sites
    assert (inland["reached_end_of_data"], edge["reached_end_of_data"]) == (0, 1)
    assert (inland["stays_inside"], edge["stays_inside"]) == (1, 0)
    assert inland["stays_inside_lower"] == pytest.approx(20 / (20 + 1.96**2), abs=1e-4)
    assert fence["stays_inside"] < fence["settles_inside"] < 1
    assert inland["novel_habitat"] == 0 and steep["novel_habitat"] > 0.5
    said = "\n".join(found.warnings)
    assert "end of the data from 'edge' (100%)" in said
    assert "Outside the boundary from the start: 'edge', 'steep'." in said
    assert "beyond the values that the fit saw, from 'steep'" in said
    runs = [row for row in table(tmp_path / "out/runs.csv") if row["site"] == "fence"]
    distances = [float(row["distance_m"]) for row in runs]
    assert len(runs) == 20 and np.median(distances) == pytest.approx(fence["distance_m"], rel=1e-5)


def test_end_of_data_is_where_a_twentieth_of_the_steps_would_leave(run):
    """The synthetic layers end at column 255. The share is summed cell by cell here."""
    fitted = Run(run)
    study, p = fitted.study, fitted.finished_fit().parameters
    end = EndOfData(
        Terrain(study, study.grid, study.sources, extent_around(study, study.grid, 0, 0)), p
    )
    kernel = movement(p.step_rate, p.step_shape, 1200.0, 25.0, False)
    by_column = kernel.weights[0] + 2 * kernel.weights[1:].sum(axis=0)
    cols = np.arange(200, 256)
    leaving = [by_column[kernel.middle + 256 - col :].sum() / by_column.sum() for col in cols]
    found = [end.reached(np.array([150]), col[None]) for col in cols]
    assert found == [share >= 0.05 for share in leaving] and 5 < sum(found) < 30


class Watching(InProcess):
    def map(self, label, function, jobs):
        self.jobs = jobs
        return reversed(list(super().map(label, function, jobs)))


def test_command_on_two_workers_gives_the_same_bytes(quick, run, sites_file, tmp_path):
    sites = sites_file(MIDDLE, ("other", 4_304_000, 2_996_000))
    options = ["--sites", sites, "--days", 5, "--runs", 30, "--seed", 7, "--workers", 2, "--json"]
    words = ["forecast", run, "--out", tmp_path / "dask", *options]
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == 0, result.output
    pool = Watching()
    found = quick(sites=sites, runs=30, seed=7, compute=pool)
    assert json.loads(result.stdout) == {"json_version": 1, **found.to_json()}
    for name in ("sites.csv", "runs.csv", "middle.tif", "other.geojson", "sites.png"):
        assert (tmp_path / "dask" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()
        assert (tmp_path / "dask" / name).stat().st_mode & 0o077 == 0

    last = pool.jobs[-1]
    assert vars(last).keys() == {"file", "starts", "numbers"} and last.numbers.stop == 30
    assert b"middle" not in pickle.dumps(pool.jobs) and not list(tmp_path.rglob("*-plan"))


def test_each_replicate_draws_its_parameters(run, sites_file, tmp_path, monkeypatch):
    def varying(**start):
        used = []

        def noting(block_cache, spec, parameters, *more):
            used.append(parameters.values())
            return Simulator(block_cache, spec, parameters, *more)

        monkeypatch.setattr("rovedist.simulation.pipeline.Simulator", noting)
        forecast(run, tmp_path / "out", 2, runs=4, compute=InProcess(), **start)
        return {name for name in used[0] if len({draw[name] for draw in used}) == 4}

    tracked = varying(animals=[Run(run).study.tracks[1].animal])
    released = varying(sites=sites_file(("middle", 4_303_200, 2_996_800)))
    habitat = {f"habitat.{term.name}" for term in TERMS}
    assert tracked == released >= {"step_rate", "step_shape", "reference_decay", *habitat}


def test_tracked_animal_goes_on_with_its_memory(quick, run, sites_file, tmp_path):
    """It returns to the cells that it knows, which a naive animal at its last fix does not."""
    study = Run(run).study
    track = study.tracks[1]
    x, y = study.grid.centres(track.rows, track.cols)
    known = shapely.multipoints(np.column_stack([x, y])[-150:]).buffer(40)

    def use_of_known(name, **start):
        row = quick(runs=40, days=2, **start).sites[0]
        use, *places = cells_of(tmp_path / "out" / row["map"])
        assert row["site"] == name and use.sum() == pytest.approx(1, abs=1e-6)
        return use[shapely.contains_xy(known, *places)].sum()

    naive = use_of_known("naive", sites=sites_file(("naive", x[-1], y[-1])))
    assert use_of_known(track.animal, animals=[track.animal]) > naive + 0.1


def test_bad_sites_are_refused_by_name_before_any_work(quick, sites_file, tmp_path):
    bad = ("lake", 4_300_100, 2_999_900), ("abroad", 4_400_000, 2_996_000), ("huge", 1e300, 0)
    with pytest.raises(InputError) as refusal:
        quick(sites=sites_file(MIDDLE, *bad))
    lines = str(refusal.value).splitlines()
    assert lines[:3] == [
        "Site 'lake' is where layer slope has no data, as in the sea.",
        "Site 'abroad' is off the map of layer slope.",
        "Site 'huge' is off the map of layer slope.",
    ]
    assert len(lines) == 4 and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 0.1}, "--days must be from 0.25"),
        ({"days": float("nan")}, "--days must be"),
        ({"days": 8000}, "to 7305"),
        ({"runs": 10_001}, "--runs must be"),
        ({"crs": "north"}, "not a reference system"),
        ({"crs": "EPSG:32633"}, "'middle' is off the map"),
        ({"layers": {"roads": "roads.tif"}}, "roads is not a layer"),
        ({"animals": ["synthetic-1"]}, "either --sites"),
        ({"sites": None, "animals": ["Bambi"]}, "no animal 'Bambi'. Choose from synthetic-1"),
    ],
)
def test_bad_options(quick, sites_file, options, message):
    with pytest.raises(InputError, match=message):
        quick(**{"sites": sites_file(MIDDLE)} | options)


def test_unconverged_fit_and_changed_layer_are_refused(run, raster, sites_file, tmp_path):
    copy, sites = shutil.copytree(run, tmp_path / "run"), sites_file(MIDDLE)
    sources = Run(run).study.sources
    sources["layers"][1]["source"]["file"] = str(raster("felled", np.zeros((256, 256))))
    edit(copy, "study", sources=sources)
    with pytest.raises(InputError, match="forest: .* has changed since the fit"):
        forecast(copy, tmp_path / "out", 5, sites)
    edit(copy, "study", sources=Run(run).study.sources)
    edit(copy, "models/full", fit=replace(Run(run).fit(), converged=False).to_json())
    with pytest.raises(InputError, match="did not converge"):
        forecast(copy, tmp_path / "out", 5, sites)


def test_awkward_names_stay_text(quick, sites_file, tmp_path):
    names = ["Oak", "oak", "../a", "=1+1", "<b>$\\x$森</b>"]
    found, out = quick(sites=sites_file(*((name, *MIDDLE[1:]) for name in names))), tmp_path / "out"
    maps = [row["map"] for row in found.sites]
    assert len({name.lower() for name in maps}) == len(names)
    assert {path.name for path in tmp_path.rglob("*.tif")} == set(maps)
    assert all((out / name).is_file() for name in maps)
    written = [row["site"] for row in table(out / "sites.csv")]
    assert written == [name.replace("=", "'=") for name in names]


def test_sites_file_in_the_output_folder_is_kept(quick, sites_file, tmp_path):
    sites = sites_file(MIDDLE).rename(tmp_path / "sites.csv")
    before = sites.read_bytes()
    with pytest.raises(InputError, match="sites.csv is an input"):
        quick(sites=sites, out=tmp_path)
    assert sites.read_bytes() == before and list(tmp_path.iterdir()) == [sites]
