"""The data of an experiment under any protocol: its runs, each with its agents, their ties and what was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, conditions, derived, files, fingerprints, layout, origins, selections
from doxasim.records.answers import UNKNOWN
from doxasim.records.debates import ListedStep
from doxasim.records.dyads import TopicPrior
from doxasim.records.run import Place, Roster, Run
from doxasim.scales.scale import Scale

__all__ = ["KINDS", "Experiment", "Place", "Roster", "Run", "settled"]

KINDS = (*dict.fromkeys(protocol.usual.kind for protocol in protocols.BUILT_IN.values()), "meetings")
"""The values of the attribute `kind` that mark a stored file as data."""


@dataclass(frozen=True)
class Experiment:
    """Runs of one protocol on one scale. They are the *units* that are fitted or held out whole."""

    stored: xr.Dataset
    """The form in which users see and store the data. Only `records` may look into it."""
    protocol: Protocol

    @classmethod
    def from_runs(
        cls,
        runs: Sequence[Run],
        *,
        societies: Sequence[Run] = (),
        priors: Sequence[TopicPrior] = (),
        extras: xr.Dataset | None = None,
    ) -> Self:
        """Store runs, and work out their tallies and hashes.

        `societies` are those in which discussions were held. `extras` are further variables to store: a dimension
        `D` with a variable `D_run` is a table whose rows follow their runs through any selection.
        """
        first = runs[0]
        for other in {(id(run.protocol), id(run.scale)): run for run in runs}.values():
            first.scale.require_same(other.scale, "One source", "another")
            are_debates = {first.protocol.name, other.protocol.name} <= protocols.DEBATES.keys()
            if other.protocol != first.protocol and not are_debates:
                raise InputError(
                    f"The sources hold runs of different protocols, {first.protocol.name} and {other.protocol.name}, "
                    "which different laws take. Import them apart."
                )
        listed, identity = layout.identified(runs)
        societies = [replace(one, tallies=derived.tallies(one)) for one in societies]
        stored = layout.to_dataset(listed, identity, societies, priors)
        return cls._from_stored(stored if extras is None else stored.merge(extras), first.protocol, listed)

    @classmethod
    def load(cls, source: files.PathLike | xr.Dataset | Self, where: conditions.Filters | None = None) -> Self:
        """Open stored data, or what a user selected from them, and keep the runs whose conditions meet the filters."""
        if isinstance(source, Experiment):
            return source.where(where)  # type: ignore[return-value]
        stored = files.load(source, *KINDS)
        protocol = protocols.from_result(stored)
        stored = selections.with_own_rows(selections.restored(stored, protocol), protocol)
        selections.require_each_once(stored, protocol)
        protocol = _with_movers_shown(stored, protocol)
        listed, identity = layout.identified(layout.to_runs(stored, protocol))
        return cls._from_stored(stored.assign(identity), protocol, listed).where(where)

    @classmethod
    def kept_by_fit(cls, training: xr.Dataset, protocol: Protocol) -> Self:
        """Open what a fit kept of its data: each run's conditions and shares, and the probes of discussions."""
        return cls(training.assign_attrs(kind=protocol.usual.kind, **protocols.attributes(protocol)), protocol)

    @classmethod
    def joined(cls, parts: Sequence["Experiment"]) -> Self:
        """Pool the runs of several experiments. The result has the attributes of the last."""
        runs, societies = pooled([(part.listed, part.societies_by_number) for part in parts])
        priors = {prior[:3]: prior for part in parts for prior in part.priors}
        return cls.from_runs(runs, societies=societies, priors=list(priors.values()))._with_attrs(parts[-1].attrs)

    @classmethod
    def _from_stored(cls, stored: xr.Dataset, protocol: Protocol, listed: Sequence[Run] | None) -> Self:
        """Bring the attributes up to date with the runs. `listed` has those, if they have been read already."""
        if protocol.memory.lasts_rounds:
            observations = protocol.seats * stored["rounds"].values[stored["complete"].values].sum()
        else:
            observations = stored["meetings"].values.sum()
        protocol = _with_movers_shown(stored, protocol)
        attrs = {"observations": int(observations), **protocols.attributes(protocol)}
        made = cls(selections.with_extent(stored).assign_attrs(attrs), protocol)
        if listed is not None:
            vars(made)["listed"] = listed
        return made

    def _with_attrs(self, attrs: Mapping[Any, Any]) -> Self:
        """Add those of the attributes that the data do not have yet."""
        self.stored.attrs = {**attrs, **self.attrs}
        return self

    def __len__(self) -> int:
        return self.stored.sizes[self.unit]

    @property
    def unit(self) -> str:
        """What messages call one of its runs."""
        return self.protocol.usual.unit

    @property
    def attrs(self) -> dict[Any, Any]:
        """The attributes that are stored with the data, such as a collection's counts of meetings."""
        return self.stored.attrs

    @property
    def settings(self) -> dict[str, Any]:
        """The options of the import, or the design of the collection."""
        return files.get(self.stored, "settings", {})

    @property
    def prompts(self) -> dict[str, str]:
        """The templates that a collection of these data used, by their names. Imported data have none."""
        names, design = (*self.protocol.usual.prompts, "stance", "traits"), self.settings
        return {name: design[f"prompt {name}"] for name in names if f"prompt {name}" in design}

    @property
    def notices(self) -> list[Notice]:
        return files.notices_of(self.stored)

    @property
    def observations(self) -> int:
        return int(self.attrs["observations"])

    @cached_property
    def scale(self) -> Scale:
        return files.scale_of(self.stored)

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """Each run's conditions as text, with "" where it states none."""
        stated = conditions.table(self.stored, self.unit).map(conditions.show)
        return stated.loc[:, (stated != "").any()]

    @cached_property
    def law_conditions(self) -> pd.DataFrame:
        """Each run's conditions that could change a law, as text. Statements that share a name differ by their text."""
        stated = self.conditions.drop(columns=list(filter(conditions.sets_society, self.conditions)))
        texts = pd.Series(self.stored["source_wording"].values, stated.index)
        named = [stated[key] for key in ("statement", "topic", "framing") if key in stated]
        if (texts.groupby(named or np.zeros(len(texts))).nunique() > 1).any():
            stated["full_statement"] = texts
        return stated.replace("", conditions.UNSTATED)

    @property
    def chances(self) -> list[str]:
        """The distinct values of the runs' condition `chance`, each of which is fresh or frozen."""
        stated = np.unique(self.stored["chance"].values) if "chance" in self.stored.coords else [chance.FRESH]
        return sorted({chance.from_conditions({"chance": value}) for value in stated})

    @property
    def chance(self) -> str:
        """The kind of chance of the whole experiment, which is frozen only if it was so in all runs."""
        return chance.FROZEN if self.chances == [chance.FROZEN] else chance.FRESH

    @property
    def fingerprints(self) -> NDArray:
        return self.stored["fingerprint"].values

    @property
    def patterns(self) -> NDArray:
        return self.stored["pattern"].values

    @property
    def fingerprint(self) -> str:
        """One hash of all that the runs hold."""
        return files.fingerprint(*self.fingerprints)

    @cached_property
    def listed(self) -> Sequence[Run]:
        """The runs as they are stored, without the derived fields that `runs` adds."""
        return layout.to_runs(self.stored, self.protocol)

    @cached_property
    def runs(self) -> list[Run]:
        """The runs, completed with all that can be derived from the stored data. Laws and scores read these."""
        own = (run if run.protocol == self.protocol else replace(run, protocol=self.protocol) for run in self.listed)
        names = self.stored[self.unit].values.astype(str).tolist()
        return [
            derived.whole(run if run.name == name else replace(run, name=name))
            for run, name in zip(own, names, strict=True)
        ]

    @cached_property
    def societies_by_number(self) -> dict[int, Run]:
        """The societies of which all discussions are there, by the number that a discussion's `place` gives."""
        return layout.to_societies(self.stored, self.listed) if "meeting_society" in self.stored else {}

    @property
    def societies(self) -> list[Run]:
        """The societies in which the discussions were held, if they were. Each has its shares, roster and ties."""
        return list(self.societies_by_number.values())

    @property
    def priors(self) -> list[TopicPrior]:
        """The answers that models gave on each topic without a persona, if the source has them."""
        columns = [self.stored[f"prior_{name}"].values for name in TopicPrior._fields if "prior" in self.stored.dims]
        return [TopicPrior(*map(str, labels), answers) for *labels, answers in zip(*columns, strict=True)]  # type: ignore[call-arg,arg-type]

    @property
    def topic_priors(self) -> dict[tuple[str, str], float]:
        """The opinion of the runs' model without a persona, by (topic, framing)."""
        models = self.conditions.get("model")
        own = [prior for prior in self.priors if models is None or (models == prior.model).any()]
        return {(prior.topic, prior.framing): float(prior.answers @ self.scale.values) for prior in own}

    @property
    def complete(self) -> NDArray:
        """Marks the runs in which no probe failed."""
        return self.stored["complete"].values if self.protocol.memory.lasts_rounds else np.ones(len(self), bool)

    @property
    def failure_notices(self) -> list[Notice]:
        """The notice of the discussions that are left out because a probe failed, if there are any."""
        if self.complete.all() or "opinion" not in self.stored.data_vars:
            return []
        failed = int((self.stored["opinion"].isnull() & (self.stored["round"] <= self.stored["rounds"])).sum())
        text = f"{failed:,} probes failed. Their {(~self.complete).sum():,} of {len(self):,} discussions are left out."
        return [Notice("failed-probes", text)]

    def take(self, chosen: NDArray) -> Self:
        """Return the runs that a mask marks."""
        if np.all(chosen):
            return self
        stored = selections.with_own_rows(self.stored.isel({self.unit: np.asarray(chosen, bool)}), self.protocol)
        listed = list(compress(self.listed, chosen)) if "listed" in vars(self) else None
        return self._from_stored(stored, self.protocol, listed)

    def where(self, filters: Mapping[str, Any] | None) -> Self:
        """Return the runs whose conditions meet every filter."""
        return self.take(conditions.matching(self.conditions, filters)) if filters else self

    def with_runs(self, runs: Sequence[Run]) -> Self:
        """Return an experiment of these runs, with this one's protocol, societies, priors and attributes."""
        runs, societies = pooled([(runs, self.societies_by_number)])
        changed = self.from_runs(runs, societies=societies, priors=self.priors)._with_attrs(self.attrs)
        vars(changed)["protocol"] = self.protocol
        return changed

    def seen_as(self, runs: Sequence[Run]) -> Self:
        """Return the same stored data, in which a law finds these runs, such as with their hidden answers filled in."""
        made = replace(self)
        vars(made).update(listed=self.listed, runs=list(runs))
        return made

    def without_copies(self) -> tuple[Self, list[Notice]]:
        """Keep only the first of any runs that are one run under several names."""
        copies = pd.Series(self.fingerprints).duplicated().to_numpy(copy=True)
        copies[copies] = [fingerprints.is_distinctive(run) for run in compress(self.listed, copies)]
        text = f"{copies.sum():,} of these {len(self):,} {self.unit}s are copies of others, and are not scored again."
        return self.take(~copies), [Notice("copies", text)] if copies.any() else []

    def require_same(self, *keys: str) -> None:
        """Refuse data whose runs differ in one of these conditions."""
        for key in self.conditions.columns.intersection(list(keys)):
            if len(values := sorted(set(self.conditions[key]) - {""})) > 1:
                raise InputError(
                    f"One law cannot describe both {key} {' and '.join(values)}. "
                    f"Choose one with --where {key}={values[0]}."
                )

    def collected(self, design: Mapping[str, Any], notices: Sequence[Notice], prompt: str | None = None) -> Self:
        """Return the data stamped with a collection's design and notices, and the runs' prompt and origin."""
        stored = files.stamp(
            self.stored.copy(), self.attrs["kind"], seed=design["seed"], settings=design, notices=notices
        )
        if not self.protocol.memory.lasts_rounds:
            stored = stored.assign_coords(chance=(self.unit, [chance.FRESH] * len(self)))
        return self.load(origins.derived(stored, self.protocol, prompt))

    def to_keep(self, probes: bool = True) -> xr.Dataset:
        """Return what a fit keeps of its data, which is enough to know the runs again and to replay them."""
        dropped = {*selections.long_tables(self.stored), "society"} - {"probe", "joined"}
        kept = self.stored.drop_dims(dropped, errors="ignore")
        if not self.protocol.memory.lasts_rounds:
            return kept.assign(average_shares=((self.unit, "opinion"), [derived.average(run) for run in self.listed]))
        return kept.drop_vars(["answers", "mass", *([] if probes else ["opinion", "entropy"])], errors="ignore")


def settled(result: Any) -> Any:
    """Restore data that a user has subset with xarray to their stored layout. Other results pass through."""
    return Experiment.load(result).stored if result.attrs["kind"] in KINDS else result


def _with_movers_shown(stored: xr.Dataset, protocol: Protocol) -> Protocol:
    """For debates, return `MUTUAL` if the data show that opponents may move, and otherwise `STUBBORN`.

    Sources of debates need not say whether opponents may move, so there it is as the chosen runs state or show it.
    Opponents whose steps are unlisted in a society may have moved. Any other protocol is as it was given.
    """
    if protocol.name not in protocols.DEBATES or "tally_run" not in stored:
        return protocol
    stated = stored["protocol"].values.astype(str) if "protocol" in stored.coords else np.full(stored.sizes["run"], "")
    moved = np.zeros(len(stated), bool)
    moved[stored["tally_run"].values[np.isin(stored["tally_opponent_step"], [ListedStep.TOWARD, ListedStep.AWAY])]] = (
        True
    )
    if "log_run" in stored:
        before, after = (stored[name].values[:, 1] for name in ("log_before", "log_after"))
        moved[stored["log_run"].values[(after != UNKNOWN) & (after != before)]] = True
    if (moved & (stated == protocols.STUBBORN.name)).any():
        raise InputError("The data state the stubborn protocol, but opponents move in them.")
    unseen = (stored["opponent_steps"].values == "unlisted") & (stored["states"].values != "none")
    is_mutual = (stated == protocols.MUTUAL.name) | moved | (unseen & (stated == "").all())
    return protocols.MUTUAL if is_mutual.any() else protocols.STUBBORN


def pooled(parts: Sequence[tuple[Sequence[Run], Mapping[int, Run]]]) -> tuple[list[Run], list[Run]]:
    """Concatenate several sources' runs and societies, and renumber the society that each discussion refers to."""
    runs, societies = list[Run](), list[Run]()
    for own, by_number in parts:
        numbers = {old: new for new, old in enumerate(by_number, len(societies))}
        societies += by_number.values()
        for run in own:
            place = run.place and run.place._replace(society=numbers.get(run.place.society, UNKNOWN))
            runs.append(run if place is None else replace(run, place=None if place.society == UNKNOWN else place))
    return runs, societies
