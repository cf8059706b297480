"""The one table of laws that have a section of their own. Every other law gets the general section."""

from collections import defaultdict
from collections.abc import Callable

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.laws.influence.law import Influence
from doxasim.laws.kernel.law import Kernel
from doxasim.laws.memory.law import Memory
from doxasim.laws.response.law import Response
from doxasim.laws.transition.law import Transition
from doxasim.report import (
    fit_section,
    influence_section,
    kernel_section,
    memory_section,
    response_section,
    transition_law_section,
)
from doxasim.report.parts import Section
from doxasim.report.posterior_plots import Fits

# Each entry gets all the fits of its law, so that it can show them side by side.
_SECTIONS: dict[type[Law], Callable[[Fits], list[Section]]] = {
    Transition: transition_law_section.sections,
    Influence: influence_section.sections,
    Kernel: kernel_section.sections,
    Memory: memory_section.sections,
    Response: response_section.sections,
}


def sections(fits: Fits) -> list[Section]:
    by_law: dict[type[Law], dict[str, Fit]] = defaultdict(dict)
    for name, fit in fits.items():
        by_law[type(fit.law)][name] = fit
    made = []
    for law, of_law in by_law.items():
        make = _SECTIONS.get(law, fit_section.sections)
        made += make(of_law)
    return made
