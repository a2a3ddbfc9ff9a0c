from hypothesis import given
from hypothesis import strategies as st

from rovedist.cluster.packing import Costs, pack

DEER = [0.025] + [0.004] * 17


def seconds(task, costs):
    return sum(costs[point][unit] for point, units in task for unit in units)


@given(
    st.lists(st.lists(st.floats(1e-5, 3), min_size=1, max_size=20), min_size=1, max_size=30),
    st.integers(1, 600),
)
def test_each_unit_is_in_exactly_one_task(costs, cores):
    packed = [(p, unit) for task in pack(costs, cores) for p, units in task for unit in units]
    assert sorted(packed) == [(p, unit) for p, row in enumerate(costs) for unit in range(len(row))]


def test_two_workers_get_few_tasks_of_whole_particles():
    tasks = pack([DEER] * 24, 2)
    assert len(tasks) <= 12
    assert all(len(units) == len(DEER) for task in tasks for _, units in task)


def test_one_point_is_shared_evenly_by_two_workers():
    costs = [[4 * cost for cost in DEER]]
    longer, shorter = (seconds(task, costs) for task in pack(costs, 2))
    assert longer < 1.15 * shorter


def test_hundreds_of_workers_all_have_work_in_a_small_swarm():
    assert len(pack([[10 * cost for cost in DEER]] * 24, 300)) >= 300


def test_costs_follow_the_measurements_but_not_one_outlier():
    costs = Costs()
    costs.of("swarm", lambda: [1.0, 1.0])
    costs.record("swarm", [0], [500.0])
    for _ in range(20):
        costs.record("swarm", [1], [0.1])
    first, second = costs.of("swarm", list)
    assert first < 2 and abs(second - 0.1) < 0.01
