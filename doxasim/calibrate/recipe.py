"""Everything about a fit but its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from doxasim.calibrate import nuts
from doxasim.calibrate.influence_model import VARIANTS
from doxasim.errors import InputError, require_choice, require_seed
from doxasim.records import files

LAWS = {"transition": "debates", "influence": "dyads"}


@dataclass(frozen=True)
class Recipe:
    law: str
    priors: Mapping[str, str] = field(default_factory=dict)
    effort: nuts.Effort = field(default_factory=nuts.Effort)
    seed: int = 0
    variant: str = "full"
    by_level: bool = False

    def __post_init__(self) -> None:
        require_choice("law", self.law, LAWS)
        require_choice("variant", self.variant, VARIANTS)
        require_seed(self.seed)
        if self.law != "influence" and (self.by_level or self.variant != "full"):
            raise InputError(f"--variant and --by-level belong to the influence law, not the {self.law} law.")

    def identity(self, data: xr.Dataset) -> str:
        """The same for any fit of this recipe to these units, which ties a validation to its fit."""
        model = self.law, self.variant, self.by_level, sorted(self.priors.items())
        return files.fingerprint(repr(model), *sorted(data["fingerprint"].values))

    def settings(self) -> dict[str, Any]:
        return {"priors": self.priors, "variant": self.variant, "by_level": self.by_level, **vars(self.effort)}


def default_draws(law: str) -> int:
    """For each chain. The influence law's draws cost little beside compiling it."""
    return 1000 if law == "influence" else 500


def require_kind(law: str, data: xr.Dataset) -> None:
    kind = data.attrs["kind"]
    if LAWS[law] != kind:
        others = " or ".join(name for name, wanted in LAWS.items() if wanted == kind)
        raise InputError(f"The {law} law is for {LAWS[law]}, but these data are {kind}. They need the {others} law.")
