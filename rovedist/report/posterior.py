"""A posterior as text, and as files for R and ArviZ."""

from pathlib import Path

from rovedist.report.json_text import json_text
from rovedist.report.numbers import rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results.posterior import Posterior
from rovedist.results.tables import Table
from rovedist.store.files import write_bytes, write_csv, write_text

POSTERIOR_FILES = ("posterior.csv", "posterior.json", "posterior.nc")


def posterior_table(found: Posterior) -> list[list[str]]:
    """Rows of text with each parameter's median, credible interval and prior range."""
    return [["Parameter", "Median", "Middle 95%", "95% of the prior"]] + [
        [name, *rounded(it), "{:.3g} to {:.3g}".format(*found.priors[name])]
        for name, it in found.summary.items()
    ]


def posterior_lines(found: Posterior) -> list[str]:
    """Sentences on the size and quality of the sample."""
    size = (
        f"{len(found.values):,} draws, with an effective sample size of at least {found.ess:,.0f} "
        f"(Pareto k {found.pareto_k:.2f})."
    )
    return [size, *found.notes]


def posterior_text(found: Posterior) -> str:
    return f"{wrapped(posterior_lines(found))}\n\n{aligned(posterior_table(found))}"


def write_posterior(found: Posterior, table: Table, folder: Path) -> None:
    """Write the draws as CSV, from their `table`, and as NetCDF, and their summary as JSON.

    Slashes in names are escaped for NetCDF, where they would name a group.
    """
    import xarray

    rows, record, netcdf = (folder / name for name in POSTERIOR_FILES)
    write_csv(rows, *table)
    write_text(record, json_text(found.to_json()))
    draws = xarray.Dataset(
        {
            name.replace("%", "%25").replace("/", "%2F"): (("chain", "draw"), column[None])
            for name, column in zip(found.names, found.values.T, strict=True)
        },
        {"chain": [0], "draw": range(len(found.values))},
        {"inference_library": "rovedist", "ess": found.ess, "notes": " ".join(found.notes)},
    )
    write_bytes(netcdf, bytes(draws.to_netcdf(group="posterior")))
