"""The one record of an experiment under any protocol, and the stored files of all results."""
