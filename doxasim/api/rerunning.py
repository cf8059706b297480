"""`rerun`, which `doxasim.api` exports."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from doxasim import notices
from doxasim.api.arguments import checked
from doxasim.api.forecasting import simulate
from doxasim.api.interventions import tipping
from doxasim.api.results import require_output
from doxasim.forecast import record
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.files import PathLike


@checked
def rerun(
    result: PathLike | xr.Dataset, *, inputs: Mapping[str, Any] | None = None, output: PathLike | None = None
) -> xr.Dataset:
    """Make a forecast or a tipping point again, from the options that it records.

    Its inputs are looked for where they lay, as seen from the result's folder and then from the working one. Any
    that is missing or has changed is named, and nothing is run.

    Args:
        result: A result of `simulate` or `tipping`.
        inputs: The inputs that have moved, or were only in memory, by the names that the refusal gives them, such as
            {"fit": "old/fit.nc", "network": graph}.
        output: A .nc file to write the new result to, or a .csv file for a tidy table.

    Returns:
        The new result. In memory, its attribute `same_numbers` is 1 if its shares equal the first one's. If they do
        not, as may happen under other versions of the libraries, a notice says so.

    Example:
        >>> again = api.rerun("run.nc", output="again.nc")
    """
    require_output(output, result)
    first = files.load(result, "run", "tipping")
    command, options = record.restore_call(first, inputs or {})
    again = {"simulate": simulate, "tipping": tipping}[command](**options, output=output)  # type: ignore[operator]
    again.attrs["same_numbers"] = int(again["shares"].equals(first["shares"]))
    if not again.attrs["same_numbers"]:
        then, now = (files.get(one, "versions") | files.get(one, "inputs") for one in (first, again))
        changed = [name for name in now if now[name] != then.get(name)]
        text = f"The numbers differ from the first run's. What has changed: {', '.join(changed) or 'nothing recorded'}."
        notices.log([Notice("rerun-differs", text)])
        files.put_notices(again, [*files.notices_of(again), Notice("rerun-differs", text)])
    return again
