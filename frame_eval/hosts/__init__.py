"""The `.eval` methods, and the hosts that adapt each dataframe library to an engine."""
