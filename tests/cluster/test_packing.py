import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.cluster.packing import TASK_COST, CostGroup, pack, useful_cores


def deer(times=1):
    return [CostGroup(0.02 * times, dict.fromkeys(range(17), 0.004 * times))]


def seconds(task, points):
    return sum(points[p][0].shared + sum(points[p][0].animals[a] for a in some) for p, some in task)


GROUPS = st.lists(
    st.tuples(st.floats(0, 1), st.lists(st.floats(1e-5, 3), min_size=1, max_size=6)),
    min_size=1,
    max_size=4,
)


@given(st.lists(GROUPS, min_size=1, max_size=20), st.integers(1, 600))
def test_each_animal_is_in_exactly_one_task(costs, cores):
    points = [
        [CostGroup(shared, dict(enumerate(own, 10 * n))) for n, (shared, own) in enumerate(groups)]
        for groups in costs
    ]
    packed = [(p, animal) for task in pack(points, cores) for p, some in task for animal in some]
    assert sorted(packed) == [
        (p, a) for p, groups in enumerate(points) for h in groups for a in h.animals
    ]


def test_two_workers_get_few_tasks_of_whole_particles():
    tasks = pack([deer()] * 24, 2)
    assert len(tasks) <= 12
    assert all(len(animals) == 17 for task in tasks for _, animals in task)


@pytest.mark.parametrize("count", [1, 3])
def test_few_points_are_shared_evenly_by_two_workers(count):
    points = [deer(4)] * count
    longer, shorter = (seconds(task, points) for task in pack(points, 2))
    assert longer < 1.15 * shorter


def test_hundreds_of_workers_split_a_small_swarm_by_animal_as_far_as_it_pays():
    points = [deer(10)] * 24

    def batch(cores):
        tasks = pack(points, cores)
        assert len(tasks) <= cores
        return max(seconds(task, points) for task in tasks) + len(tasks) * TASK_COST

    assert 48 < useful_cores(points) < 128
    assert batch(24) > batch(48) > batch(128) == batch(512)


def test_a_large_group_with_little_shared_work_goes_in_tasks_that_shrink():
    points = [[CostGroup(0.002, dict.fromkeys(range(170), 0.01))]] * 24
    lengths = [seconds(task, points) for task in pack(points, 64)]
    fair = sum(lengths) / 64
    assert lengths[0] <= fair / 2 and lengths[-64] < fair / 8


def test_one_long_track_limits_the_cores():
    assert useful_cores([[CostGroup(0.0, {0: 60.0, 1: 30.0, 2: 30.0})]]) == 2


def test_hours_of_work_go_in_short_tasks_and_point_after_point():
    points = [deer(40)] * 2000
    tasks = pack(points, 2)
    assert max(seconds(task, points) for task in tasks) <= 4
    order = [point for task in tasks[:400] for point, _ in task]
    assert order == sorted(order)


def test_costs_follow_the_measurements_but_not_one_outlier():
    group = CostGroup(1.0, {0: 1.0, 1: 1.0})
    group.record(1.0, {0: 500.0})
    for _ in range(20):
        group.record(1.0, {1: 0.1})
    assert group.animals[0] < 2 and abs(group.animals[1] - 0.1) < 0.01
