"""Network files, and the scenario that a user's options describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.errors import InputError
from doxasim.netgen import Homophily, Network, edge_list
from doxasim.records import files, tables
from doxasim.surrogate.scenario import Mixed, Scenario

DEFAULT_LINKS = 3
DEFAULT_MINORITY = 0.3


def require_format(path: files.PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in (".nc", ".csv"):
        raise InputError(f"The suffix of {path} picks the network's format, so it must be .nc or .csv.")


def save(network: Network, stored: xr.Dataset, path: files.PathLike) -> None:
    if Path(path).suffix.lower() == ".nc":
        files.save(stored, path)
    else:
        with files.atomic(path) as scratch:
            edge_list.write(network, scratch)


def load(source: Any) -> tuple[Network, list[str]]:
    """From a file, a stored network or a networkx graph, with notices."""
    if hasattr(source, "is_directed"):
        return Network.from_networkx(source)
    if isinstance(source, xr.Dataset) or Path(source).suffix.lower() == ".nc" or not Path(source).is_file():
        return Network.from_dataset(files.load(source, "network")), []
    path = Path(source)
    cells = tables.read(path)
    tables.require_columns(path, cells, ("source", "target"))
    for end in ("source", "target"):
        tables.refuse_rows(path, cells[end], cells[end] == "", "the name of a node")
    return edge_list.parse(cells)


def scenario(
    network: Any,
    agents: int | None,
    links: int | None,
    minority: float | None,
    homophily: float | None,
    reverse: bool,
    start: Sequence[float] | None,
) -> tuple[Scenario, list[str]]:
    shares = None if start is None else tuple(start)
    if network is not None:
        if any(option is not None for option in (agents, links, minority, homophily)):
            raise InputError("Give --network, or --agents, --links, --minority and --homophily, but not both.")
        given, notices = load(network)
        if shares is None and not given.group.any():
            raise InputError("The network has no minority, so all would start alike. Give --start, or groups.")
        return Scenario(given, reverse, shares), notices
    if agents is None:
        raise InputError("Say who debates: --network FILE, or --agents N with --homophily H for a network.")
    if homophily is None:
        if links is not None:
            raise InputError("--links needs --homophily. Leave both out for a fully mixed population.")
        default = DEFAULT_MINORITY if shares is None else 0.0
        return Scenario(Mixed(agents, default if minority is None else minority), reverse, shares), []
    recipe = Homophily(
        agents, DEFAULT_LINKS if links is None else links, DEFAULT_MINORITY if minority is None else minority, homophily
    )
    return Scenario(recipe, reverse, shares), []
