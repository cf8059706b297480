"""GOES."""

from doxasim.calibrate.splits import Split, partly_fitted

__all__ = ["Part", "partly_fitted"]


class Part:
    def __init__(self, after=None, agents=None, seed=0):
        self.after, self.agents, self.seed = after, agents, seed

    @classmethod
    def of_settings(cls, settings, seed):
        return cls(settings.get("holdout_after"), settings.get("holdout_agents"), seed)

    def __bool__(self):
        return bool(self.after or self.agents)

    def in_words(self):
        if self.after is not None:
            return f"the sweeps after {self.after:,} of the fitted runs"
        return f"the fitted runs, with {self.agents:.0%} of their agents left out of the fit; no clean hold-out"

    def fitted(self, data):
        return Split({}, None, {}, self.after, self.agents).training(data, self.seed)
