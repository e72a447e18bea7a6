import pytest

from tests.benchmarks import kills


@pytest.mark.slow
def test_a_kill_in_each_stage_loses_nothing_and_the_rerun_ends_in_the_same_outputs():
    assert kills.main(rounds=1, latest=0.6, phases=["Training on"]) > 0
