"""Small forms of the faults that random programs with processes have shown."""

from outcomes import outcome


def test_a_digest_does_not_depend_on_the_rows_of_processes(model):
    rules = """
        event Job
        on Job:
            wait exponential(2s)
        rule hire:
            send Job
            send Job
    """
    for ticks in range(4, 12):
        loaded = model(rules, ticks=ticks)
        assert outcome(loaded, "closures", saved_at=ticks) == outcome(loaded, "closures")
