from doxasim.api.forecasting import rerun as rerun
