"""The slider law, for opinions on a scale of many points."""
