"""The names of the stored results that several parts of rovedist read.

A result's name is also the path of its group in the store.
"""

from rovedist.inference.reduced import FULL
from rovedist.store.files import file_name


def model_path(model: str) -> str:
    """The name of a model's fit."""
    return f"models/{file_name(model)}"


STUDY = "study"
"""The prepared study, with the store's root. It is stored first and never replaced."""
INPUTS = "inputs"
"""Where the study's files are now, and what they hold that the fit does not use."""
LAYERS = "layers"
"""The layers' files, for results that read them beyond the land that the study holds."""
BURN_IN = "burn_in"
MEMORY_CHOICE = "memory_choice"
"""Whether the model has lasting memory, if the study leaves that to the fit."""
FIRST_FIT = "first_fit"
"""The full model as its own search left it, before a reduced model could show a better start."""
FIT = model_path(FULL)
SWARM = f"{FIT}/swarm"
INTERVALS = "intervals"
"""The fits of a run of format 1, with the intervals between animals that those lack."""
MEMORY_TEST = "memory_test"
"""The first of the two tests that memory must pass: that of site fidelity."""
RECENCY = "recency"
DIAGNOSTICS = "diagnostics"
OPTIMUM = "optimum"
POPULATION = "population"
COMPARISON = "comparison"
SIMULATIONS = "simulations"
VALIDATION = "validation"
RELEASES, LATER_FIXES = "releases", "later_fixes"
"""The hindcasts of releases and of tracked animals. A forecast takes the one of its kind."""
HINDCAST = "hindcast"
"""Both together."""
POSTERIOR = "posterior"
