"""Sites and boundaries as users bring them, and the folder that results go to."""

import json
import unicodedata

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from rovedist.errors import InputError
from rovedist.forecast.boundary import read_boundary
from rovedist.forecast.site_cells import place_sites
from rovedist.forecast.sites import read_sites
from rovedist.store.outputs import distinct_names, publishing
from rovedist.store.run import Run
from rovedist.study.layers.landscape import with_layers

TO_DEGREES = pyproj.Transformer.from_crs(3035, 4326, always_xy=True).transform
PARK = shapely.box(4_301_000, 2_995_000, 4_305_000, 2_999_000).difference(
    shapely.box(4_302_000, 2_996_000, 4_303_000, 2_997_000)
)


@pytest.mark.parametrize(
    "text",
    [
        "site,x,y\nNA,4303210.5,2996790\n007,4304000,2996000\n",
        "\ufeffPlan, 2025\r\nY;Site name;X\r\n2996790;NA;4303210,5\r\n;;\r\n2996000;007;4304000",
        "id\tsite\tEast (m)\tNorth (m)\n1\tNA\t4,303,210.5\t2,996,790\n2\t007\t4304000\t2996e3",
        "site,lon,lat,x,y\nNA,9.7,50.1,4303210.5,2996790\n007,9.8,50.2,4304000,2996000\n",
    ],
)
def test_sites_as_users_save_them(tmp_path, text):
    (tmp_path / "sites.csv").write_bytes(text.encode())
    sites = read_sites(tmp_path / "sites.csv")
    assert (sites.names, sites.crs) == (["NA", "007"], None)
    assert [*sites.x, *sites.y] == [4_303_210.5, 4_304_000, 2_996_790, 2_996_000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,x,y\n", "has no sites"),
        ("site,a,b\nA,1,2\n", "needs the columns site, x and y"),
        ("place,x,y\nA,1,2\n", "no column is named site"),
        ("site,x,y,X\nA,1,2,3\n", "two columns are named x"),
        ("site,x,y\nA,1,2\nA,3,4\n", "row 3: site 'A' is in row 2 too"),
        ("site,x,y\nA,,2\n", "row 2: site 'A' lacks a coordinate"),
        ("site,x,y\n,1,2\n", "row 2: the site has no name"),
        ("site,x,y\nA,east,2\n", r"row 2: x is not a number(?!.*missed fix)"),
        ("site;x;y\nA;503,500;192,500\n", "decimals or thousands. Give --decimal"),
        ("site,lon,lat,easting,northing\nA,1,2,3,4\n", "Name the pair to use x and y"),
        ("site,x,y\n" + "".join(f"{n},1,2\n" for n in range(501)), "more than 500 sites"),
    ],
    ids=range(11),
)
def test_unclear_sites_are_refused(tmp_path, text, message):
    (tmp_path / "sites.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_sites(tmp_path / "sites.csv")


def test_degrees_are_used_only_when_something_says_so(run, sites_file):
    study, site = Run(run).study, ("A", *TO_DEGREES(4_303_210, 2_995_790))

    def cell(header, crs=None):
        sites = read_sites(sites_file(site, header=header), crs)
        grid, _, rows, cols = place_sites(sites, study, study.sources, ())
        return [float(values[0]) for values in grid.centres(rows, cols)]

    expected = [4_303_212.5, 2_995_787.5]
    assert cell("site,Longitude,Latitude") == cell("site,x,y", "EPSG:4326") == expected
    with pytest.raises(InputError, match="look like degrees"):
        cell("site,x,y")
    with pytest.raises(InputError, match="'A' is off the map.*\n.*swapped"):
        cell("site,lat,lon")


def test_site_in_a_class_that_the_fit_lacks_is_refused(run, raster, sites_file):
    study, cover = Run(run).study, np.tile(np.arange(256) // 100, (256, 1))
    sources = with_layers(study.sources, {"forest": raster("cover", cover)})
    sources["layers"][1]["levels"] = [[0.0], [1.0]]
    sites = read_sites(sites_file(("wood", 4_303_210, 2_996_790), ("town", 4_306_000, 2_996_790)))
    with pytest.raises(InputError, match="^Site 'town' is in class 2 of forest"):
        place_sites(sites, study, sources, ["forest"])


def test_sites_that_fit_two_systems_need_crs(run, raster, sites_file):
    study, shifted = Run(run).study, "+proj=laea +lat_0=52 +lon_0=10 +x_0=4321500 +y_0=3210000"
    layers = {"forest": raster("forest", np.ones((256, 256)), crs=shifted)}
    sites = read_sites(sites_file(("A", 4_303_210, 2_996_790)))
    with pytest.raises(InputError, match="Say which with --crs"):
        place_sites(sites, study, with_layers(study.sources, layers), layers)


@pytest.mark.parametrize(
    ("suffix", "driver"), [("shp", None), ("gpkg", None), ("geojson", None), ("kml", "KML")]
)
def test_boundary_in_any_format(tmp_path, suffix, driver):
    halves = [PARK & shapely.box(x, 0, x + 3000, 4e6) for x in (4_301_000, 4_303_500)]
    path, kind = tmp_path / f"park.{suffix}", {"geometry_type": "Polygon", "crs": "EPSG:3035"}
    pyogrio.raw.write(path, shapely.to_wkb(halves), [], [], driver=driver, **kind)
    assert (read_boundary(path, "EPSG:3035") ^ PARK).area < 1e-4 * PARK.area


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (shapely.to_geojson(PARK), "its numbers are not degrees"),
        (json.dumps({"type": "LineString", "coordinates": [[9, 50], [10, 51]]}), "no polygon"),
        (json.dumps({"type": "FeatureCollection", "features": []}), "no polygon"),
        ("{", "cannot be read"),
    ],
    ids=range(4),
)
def test_unclear_boundaries_are_refused(tmp_path, text, message):
    (tmp_path / "park.geojson").write_text(text)
    with pytest.raises(InputError, match=message):
        read_boundary(tmp_path / "park.geojson", "EPSG:3035")


@given(st.lists(st.text("aAé\u0301e./\\ _=ßs", min_size=1, max_size=3), unique=True, max_size=30))
def test_file_names_are_distinct_and_stay_in_the_folder(names):
    stems = distinct_names(names)
    assert len({unicodedata.normalize("NFD", stem).casefold() for stem in stems}) == len(names)
    assert not any(stem.startswith(".") or {"/", "\\"} & set(stem) for stem in stems)


def test_only_unchanged_results_are_replaced(tmp_path):
    def publish(name, text="new"):
        with publishing(tmp_path, [name], []) as stage:
            (stage / name).write_text(text)

    (tmp_path / "mine.tif").write_text("mine")
    with pytest.raises(InputError, match="mine.tif was not written by this command"):
        publish("mine.tif")
    publish("a.tif", "old")
    with pytest.raises(TypeError):
        publish("a.tif", None)
    assert (tmp_path / "a.tif").read_text() == "old"
    (tmp_path / "a.tif.ovr").write_text("overviews of the old map")
    publish("a.tif")
    publish("gone.tif", "stale")
    publish("a.tif")
    assert sorted(path.read_text() for path in tmp_path.glob("[!.]*")) == ["mine", "new"]
    (tmp_path / "a.tif").write_text("edited")
    with pytest.raises(InputError, match="a.tif has been changed"):
        publish("b.tif")
