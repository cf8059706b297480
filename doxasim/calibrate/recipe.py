"""Everything about a fit but its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import xarray as xr

from doxasim.calibrate import priors
from doxasim.calibrate.law import Law
from doxasim.calibrate.nuts import Effort
from doxasim.errors import InputError, require_choice, require_count, require_seed
from doxasim.records import chance, files

_OF_EFFORT = ("chains", "warmup", "draws", "target_accept")
_OF_MODEL = ("priors", "seed", "variant", "by_level", "members", "pointwise")


@dataclass(frozen=True)
class Recipe:
    law: Law
    priors: Mapping[str, str] = field(default_factory=dict)
    effort: Effort = field(default_factory=Effort)
    seed: int = 0
    variant: str = "full"
    by_level: bool = False
    members: int = 16
    pointwise: bool = False

    @classmethod
    def of(cls, law: Law, options: Mapping[str, Any]) -> Self:
        """From the options of `calibrate`. One that is None takes its default."""
        for key in options:
            require_choice("option", key, _OF_EFFORT + _OF_MODEL)
        given = {key: value for key, value in options.items() if value is not None}
        given.setdefault("draws", law.default_draws)
        effort = Effort(**{key: given[key] for key in _OF_EFFORT if key in given})
        return cls(law, effort=effort, **{key: given[key] for key in _OF_MODEL if key in given})

    def __post_init__(self) -> None:
        require_choice(f"variant of the {self.law.name} law", self.variant, self.law.variants)
        require_seed(self.seed)
        require_count("members", self.members, least=2, most=1000)
        if self.by_level and not self.law.has_levels:
            raise InputError(f"The {self.law.name} law has no attractors by level. Drop --by-level.")
        if self.pointwise and not self.law.has_pointwise:
            raise InputError(f"The {self.law.name} law has no posterior sample that LOO could weigh. Drop --pointwise.")
        if self.priors and not self.law.default_priors:
            raise InputError(f"The {self.law.name} law has no named priors. Drop --prior.")
        self.prior_texts()

    def prior_texts(self) -> dict[str, str]:
        return priors.resolve(self.law.default_priors, self.priors, self.law.positive, self.law.shares)

    def identity(self, data: xr.Dataset) -> str:
        """The same for any fit of this recipe to these units, which ties a validation to its fit."""
        identity = self._hash(data["fingerprint"])
        return files.fingerprint(identity, chance.FROZEN) if chance.of_data(data) == chance.FROZEN else identity

    def released_identity(self, data: xr.Dataset) -> str:
        """The identity that a fit of format 1 has, which rests on its units' patterns alone."""
        return self._hash(data["pattern"])

    def _hash(self, units: xr.DataArray) -> str:
        model = self.law.name, self.law.variant(self), self.by_level, sorted(self.priors.items())
        return files.fingerprint(repr(model), *sorted(units.values))

    def settings(self) -> dict[str, Any]:
        return self.law.settings(self)
