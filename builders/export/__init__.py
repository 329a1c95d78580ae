"""The last stage of a build: the header of a benchmark, and its folder."""
