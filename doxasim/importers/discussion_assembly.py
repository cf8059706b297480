"""From the discussions that importers read to one checked Dataset."""

from collections.abc import Sequence

import xarray as xr

from doxasim.errors import InputError, require_choice
from doxasim.importers.options import Options
from doxasim.notices import Notice
from doxasim.protocols import DYAD
from doxasim.records import conditions, dyads
from doxasim.records.dyads import Discussion, TopicPrior

_RESERVED = ("discussion", "round", "rounds", "role", "answer", "complete", "fingerprint", *dyads.ARRAYS)


def assemble(discussions: Sequence[Discussion], priors: Sequence[TopicPrior], options: Options) -> xr.Dataset:
    discussions = [_stated(discussion, options) for discussion in discussions]
    conditions.require_names({key for one in discussions for key in one.conditions}, _RESERVED, "prior")
    if options.topic and all(one.conditions["topic"] != options.topic for one in discussions):
        text = "--topic was not used, as the source names its topics. To keep one, use --where topic=."
        options.notices.append(Notice("unused-option", text))
    models = {conditions.show(one.conditions.get("model")) for one in discussions}
    if len({prior.model for prior in priors}) == len(models) == 1:
        # One file of priors beside one model's discussions belongs to them, whatever either is called.
        priors = [prior._replace(model=next(iter(models))) for prior in priors]
    data = dyads.to_dataset(discussions, [prior for prior in priors if prior.model in models])
    return data.assign_attrs(kind=DYAD.kind, observations=dyads.shifts(data))


def _stated(discussion: Discussion, options: Options) -> Discussion:
    given = discussion.conditions | options.stated
    stated = {key: value for key, value in given.items() if conditions.parse(value) is not None}
    require_choice("framing", stated["framing"], dyads.FRAMINGS)
    if "topic" not in stated and not options.topic:
        raise InputError("The discussions name no topic. Give one with --topic NAME.")
    return discussion._replace(conditions={"topic": options.topic} | stated)
