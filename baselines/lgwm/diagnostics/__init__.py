"""Whether a model's prediction is a real future, on episodes that it was not trained on."""
