"""The largest study that is accepted. docs/data.md lists these for users."""

ROWS = 5_000_000
"""Rows in all the track files together."""

SCHEDULED_TIMES = 10_000_000
"""Scheduled times of all animals together, missed ones included."""

STEP_CELLS = 1500
"""`max_step`, in cells. The movement kernel is a dense square of twice this side."""

LEARNING_CELLS = 256
"""`max_learning_distance`, in cells. Each fix updates a square of up to twice this side."""

WINDOW_CELLS = 1000
"""The side of a layer's averaging window, in cells."""

HELD_VALUES = 300_000_000
"""Cells near the tracks, times bands: 1.2 GB."""

CLASSES = 50
"""Classes of one categorical layer."""

TERMS = 100
"""Habitat terms."""

STEPS_PER_TERM, ALWAYS_ALLOWED_TERMS = 10, 20
"""Beyond the second number of terms, each needs the first number of steps."""

DATED_VALUES = 5_000_000_000
"""Cells near the tracks, times the maps of all dated layers: 20 GB, which stay on the disk."""

MAPS = 20_000
"""Maps in one dated layer."""

FEATURE_POINTS = 20_000_000
"""Vertices in one vector layer."""

STRATA, PARAMETERS = 2000, 200
"""Combinations of all the factors' levels, and parameters with all their levels."""

UNPACKED_BYTES = 1_000_000_000
"""The contents of one zip archive, which is unpacked each time that it is opened."""
