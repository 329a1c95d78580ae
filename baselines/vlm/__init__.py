"""VLM judges: prompted vision-language models as detectors, and the client that calls them."""
