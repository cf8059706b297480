"""Everything about a fit but its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from doxasim.calibrate import influence_model, nuts, priors, transition_model
from doxasim.calibrate.own_law import Law
from doxasim.errors import InputError, require_choice, require_count, require_seed
from doxasim.records import files

LAWS = {"transition": "debates", "influence": "dyads", "kernel": "dyads"}


@dataclass(frozen=True)
class Recipe:
    law: str
    priors: Mapping[str, str] = field(default_factory=dict)
    effort: nuts.Effort = field(default_factory=nuts.Effort)
    seed: int = 0
    variant: str = "full"
    by_level: bool = False
    members: int = 16
    own: Law | None = None

    def __post_init__(self) -> None:
        require_choice("law", self.law, LAWS)
        require_choice("variant", self.variant, influence_model.VARIANTS)
        require_seed(self.seed)
        require_count("members", self.members, least=2, most=1000)
        if self.law != "influence" and (self.by_level or self.variant != "full"):
            raise InputError(f"--variant and --by-level belong to the influence law, not the {self.law} law.")
        if self.law == "kernel" and self.priors:
            raise InputError("The kernel law has no named priors. Drop --prior, or use the influence law.")
        self.prior_texts()

    def prior_texts(self) -> dict[str, str]:
        model: Any = transition_model if self.law == "transition" else influence_model
        return priors.resolve(
            {**model.DEFAULT_PRIORS, **(self.own.priors if self.own else {})}, self.priors, model.POSITIVE
        )

    def identity(self, data: xr.Dataset) -> str:
        """The same for any fit of this recipe to these units, which ties a validation to its fit."""
        model = self.law, self.own.name if self.own else self.variant, self.by_level, sorted(self.priors.items())
        return files.fingerprint(repr(model), *sorted(data["fingerprint"].values))

    def settings(self) -> dict[str, Any]:
        if self.law == "kernel":
            return {"members": self.members}
        return {"priors": self.priors, "variant": self.variant, "by_level": self.by_level, **vars(self.effort)}


def require_kind(law: str, data: xr.Dataset) -> None:
    kind = data.attrs["kind"]
    if LAWS[law] != kind:
        others = " or ".join(name for name, wanted in LAWS.items() if wanted == kind)
        raise InputError(f"The {law} law is for {LAWS[law]}, but these data are {kind}. They need the {others} law.")
