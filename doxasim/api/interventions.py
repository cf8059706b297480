from doxasim.api.forecasting import tipping as tipping
