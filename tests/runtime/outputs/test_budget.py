from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.outputs.audit_budget import Budget

NOON = 20_000.5 * DAY


def test_a_clock_that_jumps_away_and_back_does_not_renew_the_days_budget(tmp_path):
    drawn = []
    for days in 0, -20_000, 0, 7000, 0:
        budget = Budget(100, tmp_path / "budget", now := NOON + days * DAY)
        drawn.append(budget.available(budget.slot(now)))
        budget.spend(budget.slot(now), drawn[-1])
        budget.save()
    assert drawn == [51, 51, 0, 51, 0]
