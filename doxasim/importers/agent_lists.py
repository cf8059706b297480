"""Cau et al.'s `agents_*.json`: each agent's name and start opinion."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from doxasim.errors import InputError
from doxasim.importers.problems import first_problem


class _Agent(BaseModel):
    name: str | int
    status: float | str


def read(path: Path) -> list[tuple[str | int, float | str]]:
    try:
        agents = TypeAdapter(list[_Agent]).validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(f"{path} cannot be read as a list of agents: {first_problem(error)}.") from error
    return [(agent.name, agent.status) for agent in agents]
