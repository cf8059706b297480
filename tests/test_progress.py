from doxasim import progress


def test_a_log_is_told_of_a_repeated_task_once(capsys):
    with progress.shown():
        for work in "Fitting", "Fitting", "Simulating", "Fitting":
            with progress.task(work, 1) as advance:
                advance(1)
    assert capsys.readouterr().err == "Fitting\nSimulating\n"
