"""The conversation of a forum is that of a view. Its table numbers the answers by their steps."""

import pandas as pd

from doxasim.llm.meetings import Played
from doxasim.llm.scripts.view import View
from doxasim.records.answers import UNKNOWN


class Forum(View):
    """The script of the forum protocol, in which each agent sees the opinions as the last answer left them."""

    options = ("memory",)

    @property
    def has_table(self) -> bool:
        """False, since among many who hear each other in turn, hardly two prompts are alike."""
        return False

    def _tables(self, run: Played, agents: pd.DataFrame) -> dict[str, pd.DataFrame]:
        if not run.sweeps:
            # The pasts that agents were given come first, and their answers last.
            listed = super()._tables(run, agents)["opinions"]
            is_later = listed.pop("sweep") > 0
            return {"opinions": listed.assign(step=is_later.cumsum() * is_later), "agents": agents}
        names, labels = run.roster.name, self.scale.labels
        rows = [
            {"step": 0, "agent": name, "opinion": labels[x]} for name, x in zip(names, run.roster.start, strict=True)
        ]
        for step, meeting in enumerate(run.meetings, start=1):
            if meeting.after and meeting.situation.parties[0].committed == UNKNOWN:
                answer = {"step": step, "agent": names[meeting.caller], "opinion": labels[meeting.after[0]]}
                rows.append(
                    answer | self._by_opinion("p", meeting.chances) | self._by_opinion("heard", meeting.situation.heard)
                )
        return {"opinions": pd.DataFrame(rows), "agents": agents}
