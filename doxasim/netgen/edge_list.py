from doxasim.netgen.network_files import as_society_table

__all__ = ["as_society_table"]
