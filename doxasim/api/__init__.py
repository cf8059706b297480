"""The public interface: one function for each command.

The usual path is to get data (`import_data`, or a `collect_` function), fit a law to them (`calibrate`), check the
fit on data that it has not seen (`validate`), forecast with it (`simulate`) and look at the results (`report`,
`plot` and `table`).

These words recur:

- An *agent* is one LLM persona. It holds an *opinion* on a *scale*, such as 0..6.
- A *debate* is a meeting in which a *discussant* hears an *opponent*, and accepts, rejects or ignores the argument.
- A *dyad* is a discussion of several rounds between two agents, whose opinions are measured after each round.
- In a *game*, two agents speak at once, each from its memory of its last meetings.
- In a *view*, an agent reads the opinions of its neighbours and answers.
- A *protocol* says whom an agent hears, when it answers and what it remembers. Debates, dyads, games and views are
  protocols. In a debate the opponent may move under "mutual", and never moves under "stubborn".
- Under any protocol, agents may have *traits*, such as a role or a model, and may change their ties.
- In a *sweep*, every agent calls one meeting. A *run* follows one society of agents through its sweeps.
- A *unit* is one run or one discussion. Its *conditions* are labels such as its model, topic or homophily.
- A *law* gives the chances of an agent's moves in a meeting. A *fit* is the posterior of a law's parameters.
- A *draw* is one simulated run, with parameters of its own from that posterior.

Results are xarray objects. Wherever a function takes a result, it also takes the path of the file that holds it. Bad
input raises `doxasim.InputError`.

A *notice* is something that you should know about a result, though it is no error. It goes to the logger "doxasim"
and stays with the result: the attribute `notices` is a JSON list of the sentences, and `notice_codes` is a JSON list
of their codes, such as "extrapolation". Programs should read the codes, since the wording may change.

Libraries take seconds to load, so a name is imported when it is first used. `__init__.pyi` lists the names.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
