"""The commands that run and train real LLM agents."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer

if TYPE_CHECKING:
    import xarray as xr

_SUMMARIES = {
    "dyads": "Collect single discussions of two agents, for all 25 pairs of stances.",
    "debates": "Collect single debates between chosen opinions, by default from 0 to 6.",
    "group": "Have groups of LLM agents deliberate on questions that have a right answer.",
    "network": "Run whole societies of LLM agents under any protocol, sweep by sweep.",
}
_ESTIMATE = (
    "{meetings:,} {unit}: up to {calls:,} calls, {written_tokens_without_thinking:,} tokens written and about "
    "{prompt_tokens:,} read, if the model does not think and no reply is asked for again. With thinking and retries, "
    "at most {written_tokens:,} tokens are written."
)
_IF_SAMPLED = " A model that gives no probabilities needs up to {calls_without_probabilities:,} calls."


class _Group(click.Group):
    """The `collect` command, which has a subcommand for each kind of collection and each protocol."""

    @cached_property
    def commands(self) -> dict[str, click.Command]:  # type: ignore[override]
        """The subcommands, which are made on first use so that `doxasim --help` need not load the protocols."""
        from doxasim import protocols
        from doxasim.llm.preparing import script_class

        made = [_subcommand(name, f"collect_{name}", summary) for name, summary in _SUMMARIES.items()]
        for name, protocol in protocols.BUILT_IN.items():
            meaningless = {"memory", "rounds", "aware", "unfollow"} - {*script_class(protocol).options}
            summary = f"Run whole societies of LLM agents under the {name} protocol."
            made.append(_subcommand(name, "collect_network", summary, *meaningless, protocol=name))
        return {str(one.name): one for one in made}


collect = _Group("collect", help="Run real LLM agents, and keep their data and transcripts.")
# click has put an empty mapping in the property's place.
del collect.commands


def _subcommand(name: str, function: str, summary: str, *left_out: str, **fixed: str) -> click.Command:
    """Make a command of a `collect_` function, without the options that are `left_out` or `fixed`."""

    def job(**given: Any) -> Answer:
        result = getattr(api, function)(**given, **fixed)
        return estimate(result.attrs) if given["dry_run"] else _collected(result, given["folder"])

    job.__doc__ = summary
    return command_for(function, name, without=[*left_out, *fixed])(job)


def estimate(attrs: Mapping[str, Any]) -> Answer:
    """Tell the calls and tokens that a collection may take and, if it has a price, the money."""
    from doxasim.llm.costs import Quote

    keys = "meetings", "calls", "written_tokens", "written_tokens_without_thinking", "prompt_tokens"
    fields = {key: attrs[key] for key in (*keys, "calls_without_probabilities")}
    text = (_ESTIMATE + _IF_SAMPLED * (fields["calls_without_probabilities"] > fields["calls"])).format(**attrs)
    if "spent" not in attrs:
        return Answer(text, fields)
    quote = Quote._make(attrs[key] for key in Quote._fields)
    return Answer(f"{text}\n{quote.in_words()}", fields | quote._asdict())


def _collected(data: "xr.Dataset", folder: str) -> Answer:
    """Tell how many meetings were held and calls paid for, where whole runs ended, and what a crowd has saved."""
    attrs = data.attrs
    fields = {key: attrs[key] for key in ("completed", "failed", "calls", "kind", "observations")}
    fields["failed_by_cell"] = json.loads(attrs["failed_by_cell"])
    paid = f"{folder} has paid for {attrs['calls']:,} calls in all"
    lines = [f"{attrs['completed']:,} meetings completed and {attrs['failed']:,} failed. {paid}."]
    if "spent" in attrs:
        from doxasim.llm.purse import shown

        fields["spent"] = attrs["spent"]
        lines.append(f"It has spent {shown(attrs['spent'])}.")
    if "truth" in data.coords:
        fields["accuracy_by_sweep"] = right = data["shares"].isel(opinion=0).mean("run").values
        lines.append(f"Share of right answers, by round: {', '.join(f'{share:.1%}' for share in right)}")
    elif "agents" in data.coords and "shares" in data:
        final = data["shares"].isel(sweep=-1)
        fields |= {"opinions": final["opinion"].values, "final_shares": final.mean("run").values}
        for wording, own in final.groupby("wording") if "wording" in data.coords else [("", final)]:
            shares = ", ".join(f"{x['opinion'].item()} {x.item():.1%}" for x in own.mean("run"))
            lines.append(f"Mean final shares{f' in the wording {wording}' * bool(wording)}: {shares}")
    if "exact" in attrs:
        fields |= {"answers": attrs["answers"], "exact": bool(attrs["exact"])}
        fields["calls_saved"] = max(0, attrs["answers"] - attrs["calls"])
        how = "exactly from the model's probabilities" if attrs["exact"] else "from samples of each prompt"
        text = "{answers:,} answers were drawn {how}, which saved {calls_saved:,} calls."
        lines.append(text.format(how=how, **fields))
    return Answer("\n".join(lines), fields, data)


@command_for("finetune", without=["labeller"])
@click.option("--label-model", help="The LLM that labels and filters.  [default: the base model]")
@click.option("--label-backend", default="transformers", help="What runs the labelling model.")
@click.option("--label-base-url", help="The labelling model's server, for the openai backend.")
@click.option("--label-lead/--no-label-lead", default=True, help="Whether that server continues a started reply.")
@click.option("--min-mass", default=0.5, help="A label fails if the allowed answers hold less probability.")
def finetune(
    label_model: str | None,
    label_backend: str,
    label_base_url: str | None,
    label_lead: bool,
    min_mass: float,
    **given: Any,
) -> Answer:
    """Train one LoRA adapter for each opinion level, from a CSV or JSON Lines file."""
    model, revision = (label_model, None) if label_model else (given["model"], given["revision"])
    labeller = api.LLM(model, label_backend, revision, base_url=label_base_url, lead=label_lead, min_mass=min_mass)
    result = api.finetune(**given, labeller=labeller)
    table = result[["messages", "base_loss", "best_loss"]].to_dataframe()
    text = f"{table.to_string(float_format='{:.3f}'.format)}\nUse them with: collect ... --adapters {given['folder']}"
    return Answer(text, {"levels": table.to_dict("index"), "labels": result.attrs["labels"]}, result)
