"""The environment of every worker that rovedist starts, on this machine or in a job."""

_ONE_THREAD = dict.fromkeys(
    [
        "NUMBA_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ],
    "1",
)

# glibc hands large freed blocks back to the system, and the next temporary array then faults every
# page in again. 32 MiB is the highest mmap threshold that it accepts, and only its main arena
# obeys the trim threshold.
_REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}

# A worker's memory is its caches, which Dask cannot spill: one that paused would never go on.
# The profiler and the monitors would take the GIL from the task hundreds of times a second, and
# the low-level log would keep a thousand results alive.
_DASK = {
    "DASK_DISTRIBUTED__WORKER__MEMORY__TARGET": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__SPILL": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH": "0",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}

# A worker's own HTTP port cannot be closed, and has no token, so it serves nothing.
_NO_PAGES = {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}

# A safe path keeps files in the working folder from standing in for modules.
WORKER_ENVIRONMENT = _ONE_THREAD | _REUSE_MEMORY | _DASK | _NO_PAGES | {"PYTHONSAFEPATH": "1"}
