"""A user's script, without a main guard: toy_driver.py RUN TASKS_TO_MEET [CLUSTER_FILE]."""

import sys
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.errors import RovedistError
from tests.cluster import toys

run, count, *cluster = sys.argv[1:]
compute = Compute(cluster=Path(cluster[0])) if cluster else Compute(workers=1)
try:
    with connect(compute, Path(run), lambda line: print(line, flush=True)) as pool:
        toys.results(pool, toys.meet, [(Path(run), int(count))])
    print("finished")
except RovedistError as error:
    print(error)
    sys.exit(error.exit_status)
