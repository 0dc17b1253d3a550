"""A query as one SELECT, for the engines that run it where the data is."""
