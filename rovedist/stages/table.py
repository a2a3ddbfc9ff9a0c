"""Every result that a run can hold."""

from functools import partial

from rovedist.fitting import burn_in, search
from rovedist.fitting.diagnostics import diagnose_fit
from rovedist.fitting.memory_test import run_score_test
from rovedist.fitting.optimum import follow_animals
from rovedist.fitting.population import fit_random_effects
from rovedist.fitting.reduced_models import best_fit, better_models, fit_reduced
from rovedist.fitting.refits import cross_validate
from rovedist.fitting.sampling import draw_posterior
from rovedist.fitting.scale import compare_scales
from rovedist.fitting.validation import check_animals
from rovedist.forecast.hindcast import both_hindcasts
from rovedist.forecast.released import hindcast_releases
from rovedist.forecast.tracked import hindcast_tracked
from rovedist.inference.reduced import FIXED_CENTRE, FULL, NO_MEMORY
from rovedist.report import run_files
from rovedist.report.validation import write_refits
from rovedist.results.scale import SCALE
from rovedist.results.validation import REFITS
from rovedist.simulation.study_animals import check_layers, simulate_animals
from rovedist.stages.stage import Stage
from rovedist.store.groups import (
    BURN_IN,
    COMPARISON,
    DIAGNOSTICS,
    FIRST_FIT,
    FIT,
    HINDCAST,
    INTERVALS,
    LATER_FIXES,
    LAYERS,
    MEMORY_CHOICE,
    MEMORY_TEST,
    OPTIMUM,
    POPULATION,
    POSTERIOR,
    RECENCY,
    RELEASES,
    SIMULATIONS,
    STUDY,
    SWARM,
    VALIDATION,
    model_path,
)
from rovedist.store.layer_files import layers_options
from rovedist.store.manifest import Options
from rovedist.store.run import Run
from rovedist.study.models import (
    chooses_memories,
    compared_models,
    has_memory,
    possible_models,
    spaces_of,
)

OWN_MODEL = (FIT, INTERVALS, POPULATION)
RIVALS = (model_path(NO_MEMORY), model_path(FIXED_CENTRE))


def _compared(run: Run) -> Options:
    return {"models": [*compared_models(run.study)]}


def _has_memory(run: Run) -> bool:
    return has_memory(spaces_of(run.study)[FULL])


STAGES = (
    Stage(
        SWARM,
        (STUDY,),
        search.full_swarm,
        on_demand=True,
        options=lambda run: {"generations": run.study.optimiser.generations},
    ),
    Stage(
        BURN_IN,
        (SWARM,),
        search.choose_burn_in,
        on_demand=True,
        applies=lambda run: burn_in.is_open(run.study),
    ),
    Stage(
        MEMORY_CHOICE,
        (SWARM, BURN_IN),
        search.choose_memories,
        on_demand=True,
        applies=lambda run: chooses_memories(run.study),
    ),
    Stage(FIRST_FIT, (SWARM, BURN_IN, MEMORY_CHOICE), search.first_fit, on_demand=True),
    Stage(
        FIT,
        (FIRST_FIT,),
        best_fit,
        options=lambda run: {"better": better_models(run)},
        files=run_files.FIT_FILES,
        write=run_files.write_fit,
    ),
    Stage(
        INTERVALS,
        (FIT,),
        search.add_intervals,
        applies=lambda run: run.first_version == 1,
        options=lambda run: {"models": search.fits_by_steps_only(run)},
    ),
    Stage(MEMORY_TEST, (FIT,), partial(run_score_test, "site_fidelity"), applies=_has_memory),
    Stage(RECENCY, (FIT,), partial(run_score_test, "recency"), applies=_has_memory),
    Stage(DIAGNOSTICS, (FIT,), diagnose_fit),
    Stage(OPTIMUM, (FIT,), follow_animals, files=("states.csv",), write=run_files.write_states),
    Stage(
        POPULATION,
        (FIT,),
        fit_random_effects,
        applies=lambda run: bool(run.study.model.random),
        files=("animal-effects.csv",),
        write=run_files.write_animal_effects,
    ),
    Stage(  # It stores nothing. Its table has whichever models have been fitted.
        COMPARISON,
        (STUDY,),
        lambda work: {},
        "compare",
        files=("comparison.csv",),
        write=run_files.write_comparison,
    ),
    Stage(LAYERS, (STUDY,), check_layers, on_demand=True, options=layers_options),
    Stage(
        SIMULATIONS,
        (*OWN_MODEL, *RIVALS, LAYERS),
        simulate_animals,
        "simulate",
        options=_compared,
        files=run_files.SIMULATION_FILES,
        write=run_files.write_simulations,
    ),
    Stage(  # Its files are among the validation's, since earlier formats stored only that.
        REFITS,
        (FIT, INTERVALS, *RIVALS),
        cross_validate,
        "validate",
        on_demand=True,
        write=write_refits,
        written_at_once=True,
    ),
    Stage(
        VALIDATION,
        (FIT, INTERVALS, *RIVALS, REFITS),
        check_animals,
        "validate",
        options=_compared,
        files=(*run_files.VALIDATION_TABLES,),
        write=run_files.write_validation,
        written_at_once=True,
    ),
    Stage(RELEASES, (*OWN_MODEL, LAYERS), hindcast_releases, "validate", on_demand=True),
    Stage(LATER_FIXES, (*OWN_MODEL, LAYERS), hindcast_tracked, "validate", on_demand=True),
    Stage(
        HINDCAST,
        (*OWN_MODEL, RELEASES, LATER_FIXES),
        both_hindcasts,
        "validate",
        on_demand=True,
        files=(*run_files.HINDCAST_TABLES,),
        write=run_files.write_hindcast,
        written_at_once=True,
    ),
    Stage(
        POSTERIOR,
        OWN_MODEL,
        draw_posterior,
        "sample",
        files=run_files.POSTERIOR_FILES,
        write=run_files.write_draws,
    ),
    Stage(
        SCALE,
        (*OWN_MODEL, MEMORY_TEST, RECENCY, LAYERS),
        compare_scales,
        "scale",
        files=("scale.csv",),
        write=run_files.write_scale,
    ),
)


def _reduced(model: str) -> Stage:
    """A fit that is there is kept, whichever seed its swarm had."""
    name = model_path(model)

    def seed(run: Run) -> Options:
        return (name in run.results and run.results[name].options) or {"seed": run.seed}

    compute = partial(fit_reduced, model)
    return Stage(
        name, (FIRST_FIT,), compute, on_demand=True, options=seed, counted_as="reduced models"
    )


def stages_of(run: Run) -> dict[str, Stage]:
    """By name: those of the table that apply to the run, and one for each reduced model."""
    reduced = (_reduced(model) for model in possible_models(run.study) if model != FULL)
    return {stage.name: stage for stage in (*STAGES, *reduced) if stage.applies(run)}
