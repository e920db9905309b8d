"""Results, for `python -m Testing.screenshots`."""


def drive(desk, shoot, home):
    """Needs an open study with a finished run."""
    desk.click(desk.window.open("Results").audit)
    shoot("results")
