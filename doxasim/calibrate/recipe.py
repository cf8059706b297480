"""Everything about a fit but its data. Importing this loads no JAX, so that a command's help is quick."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from doxasim.calibrate import priors
from doxasim.errors import InputError, require_choice, require_count, require_seed
from doxasim.records import chance, files
from doxasim.records.experiments import Experiment

if TYPE_CHECKING:
    from doxasim.calibrate.law import Law
    from doxasim.calibrate.nuts import Effort


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a posterior is sampled.

    Args:
        priors: Priors to replace, by the parameter's name, such as {"gamma": "HalfNormal(1)"}.
        by_level: For the influence law, let the opinion that a topic pulls toward depend on the assigned stance.
        chains: The number of Markov chains.
        warmup: The steps in which each chain tunes itself.
        draws: The posterior draws of each chain. By default 500, or 1,000 for the influence law.
        target_accept: The acceptance rate that NUTS aims for. Raise it if draws diverge.
        seed: The seed of the sampler and of a random hold-out.
    """

    priors: Mapping[str, str] = field(default_factory=dict)
    by_level: bool = False
    chains: int = 4
    warmup: int = 300
    draws: int | None = None
    target_accept: float = 0.85
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Fitting(Sampling):
    """How a law is fitted.

    Args:
        variant: The form of the law. The transition law moves an agent one step at a time, and its variant "jumps"
            lets it land on any opinion. That form is also taken, unasked, where steps cannot explain the data or the
            scale is long. In a classical law's variant "traits", traits shift an agent's moves. `compare` lists the
            influence law's variants.
        members: The number of networks in the kernel law's ensemble.
        pointwise: Add the group `log_likelihood`, which `arviz.loo` needs: one value for each draw and each meeting,
            answer or shift. The kernel law has none, nor has a fit to runs that list no single moves.
    """

    variant: str = "full"
    members: int = 16
    pointwise: bool = False


@dataclass(frozen=True)
class Recipe(Fitting):
    """A law with the options of its fit. Making one checks that they suit each other."""

    law: "Law"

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
        # Each of these refuses its own bad values.
        _ = self.prior_texts(), self.effort

    @property
    def effort(self) -> "Effort":
        """How long the sampler runs."""
        from doxasim.calibrate.nuts import Effort

        draws = self.law.default_draws if self.draws is None else self.draws
        return Effort(self.chains, self.warmup, draws, self.target_accept)

    def prior_texts(self) -> dict[str, str]:
        """Return the prior of each of the law's parameters: the user's, or else the default."""
        return priors.resolve(self.law.default_priors, self.priors, self.law.positive, self.law.shares)

    def identity(self, data: Experiment) -> str:
        """Return a hash that any fit of this recipe to these units has, which ties a validation to its fit."""
        identity = self._hash(data.fingerprints)
        return files.fingerprint(identity, chance.FROZEN) if data.chance == chance.FROZEN else identity

    def released_identity(self, data: Experiment) -> str:
        """Return the identity hash as format 1 computed it, so that fits stored in that format still match."""
        return self._hash(data.patterns)

    def _hash(self, units: Iterable[str]) -> str:
        model = self.law.name, self.law.variant(self), self.by_level, sorted(self.priors.items())
        return files.fingerprint(repr(model), *sorted(units))

    def settings(self) -> dict[str, Any]:
        """Return the options that make a difference to the law, for a fit to record."""
        return self.law.settings(self)
