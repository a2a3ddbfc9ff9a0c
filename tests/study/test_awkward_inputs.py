"""Each awkward case of the reference data against its clean twin."""

import pytest

from rovedist import api

CASES = [
    *("ats-julian-day", "dashed-rule", "dead-collar", "ecotone-split-time"),
    *("failed-fix-placeholder", "hdf4", "longitudes-0-360", "lotek-2d-fixes"),
    *("lotek-pinpoint-text", "mask-and-nodata", "modis-scale-10000", "modis-water-code"),
    *("movebank-argos-mixed", "movebank-marked-valid", "movebank-reference"),
    *("movebank-utc-with-timezone", "telonics-predeployment", "telonics-satellite-name"),
    *("undeclared-nodata-resampled", "validity-code-float", "vectronic-fixed-width"),
    *("vectronic-two-pairs", "xlsx-deployment-last-day"),
    *("stack-gaps", "stack-gaps-static", "polygon-crossing", "polygon-crossing-distance"),
    *("snow-cloud-codes", "field-missing-code", "rds-own-crs", "class-none", "no-prj-degrees"),
    *("netcdf-time-bounds", "masked-as-zero", "covariate-code", "line-zero-length", "far-polygon"),
    *("netcdf-degrees", "netcdf-expver", "netcdf-axis-order", "netcdf-calendar", "name-with-hour"),
    *("name-month", "terra-time-tags", "zipped-shapefile", "kmz", "file-geodatabase"),
    *("world-polygon", "tracks-in-gis-file", "move2-attributes", "covariate-unit"),
    *(
        "animals-leading-zeros",
        "netcdf-packed-maximum",
        "followit-2d-3d",
        "telonics-gen3-no-header",
    ),
]


@pytest.mark.parametrize("name", CASES)
def test_the_case_gives_what_its_clean_twin_does(reference_data, name):
    case = reference_data / "inputs" / name
    if (case / "refused.txt").exists():
        with pytest.raises(api.InputError) as caught:
            api.load_study(case / "study.toml")
        assert all(word in str(caught.value) for word in (case / "refused.txt").read_text().split())
        return
    studies = [api.load_study(folder / "study.toml") for folder in (case, case / "clean")]
    found, clean = (study.data_summary for study in studies)
    slack = int((case / "slack.txt").read_text()) if (case / "slack.txt").exists() else 0
    assert found["animals"] == clean["animals"]
    assert abs(found["fixes"] - clean["fixes"]) <= slack
    assert abs(found["steps"] - clean["steps"]) <= slack
    assert found["fixes"] + sum(found["dropped"].values()) == found["rows"]
    if (case / "params.toml").exists():
        ours, theirs = (api.loglik(study, case / "params.toml").loglik for study in studies)
        assert ours == pytest.approx(theirs, abs=1e-3)
