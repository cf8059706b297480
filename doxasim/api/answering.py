"""The `collect_` functions of games and views, under the name by which others still import them."""

from doxasim.api.collecting import collect_game, collect_view

__all__ = ["collect_game", "collect_view"]
