"""Measures of whether a model really predicts the next screen, on episodes that it was not trained on."""
