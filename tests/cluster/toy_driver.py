"""A user's script, without a main guard.

toy_driver.py RUN TASKS_TO_MEET [CLUSTER_FILE | SCHEDULER CERTIFICATE KEY]
"""

import sys
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.errors import RovedistError
from tests.cluster import toys

run, count, *where = sys.argv[1:]
match where:
    case [scheduler, cert, key]:
        compute = Compute(scheduler=scheduler, tls_ca_file=cert, tls_cert=cert, tls_key=key)
    case [cluster]:
        compute = Compute(cluster=Path(cluster))
    case _:
        compute = Compute(workers=1)
try:
    with connect(compute, Path(run), lambda line: print(line, flush=True)) as pool:
        pool.ask_for(2)
        toys.results(pool, toys.meet, [(Path(run), int(count))])
    print("finished")
except RovedistError as error:
    print(error)
    sys.exit(error.exit_status)
