"""The report as one HTML page."""

from base64 import b64encode
from collections.abc import Mapping

import jinja2

from rovedist.durations import format_duration
from rovedist.report import findings
from rovedist.report.comparison import comparison_table, memory_test_text
from rovedist.report.data_summary import animals_table, dropped_table, facts_of
from rovedist.report.estimates import derived_table, diagnostics_table, parameters_table
from rovedist.report.figures.limits import MOST_CURVES, MOST_PARAMETERS, MOST_TERMS, NAMED_ANIMALS
from rovedist.report.methods import methods
from rovedist.report.posterior import posterior_lines, posterior_table
from rovedist.report.simulation import edge_notes, patterns_table
from rovedist.report.validation import held_out_table, hindcast_records, jackknife_table
from rovedist.results.contents import Contents


def page(contents: Contents, images: Mapping[str, bytes]) -> str:
    """The HTML of the report. `images` has its figures as PNG, by name."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rovedist.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        animals_table=animals_table,
        dropped_table=dropped_table,
        facts_of=facts_of,
        comparison_table=comparison_table,
        derived_table=derived_table,
        diagnostics_table=diagnostics_table,
        duration=format_duration,
        edge_notes=edge_notes,
        held_out_table=held_out_table,
        hindcast_records=hindcast_records,
        jackknife_table=jackknife_table,
        memory_test_text=memory_test_text,
        parameters_table=parameters_table,
        patterns_table=patterns_table,
        posterior_lines=posterior_lines,
        posterior_table=posterior_table,
    )
    study = contents.run.study
    return environment.get_template("page.html").render(
        vars(contents),
        study=study,
        methods=methods(contents),
        findings=findings.findings(contents),
        shown_animal=study.tracks[contents.shown_animal].animal,
        images={name: b64encode(png).decode() for name, png in images.items()},
        most={
            "animals": NAMED_ANIMALS,
            "curves": MOST_CURVES,
            "parameters": MOST_PARAMETERS,
            "terms": MOST_TERMS,
        },
    )
