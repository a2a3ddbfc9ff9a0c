"""Imported by a worker that has no orders yet: what its first task would have to wait for."""

from numba.core.registry import cpu_target

import rovedist.cluster.tasks
import rovedist.fitting.tasks  # noqa: F401

cpu_target.target_context.refresh()
