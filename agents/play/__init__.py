"""``o2arc play``: a local web UI for recording, reviewing and watching traces."""


class StaleError(ValueError):
    """A request was based on an outdated view. The client then reloads its state."""
