"""What the data and the models are called in tables and figures."""

NAMES = {
    "observed": "Observed",
    "memory": "Memory model",
    "resource_only": "Resource-only model",
    "fixed_centre": "Fixed-centre model",
}
