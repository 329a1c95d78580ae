"""Building the paper's own benchmark, from its manifests and its released data set."""
