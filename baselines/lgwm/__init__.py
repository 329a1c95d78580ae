"""LGWM, the latent GUI world model: it predicts the next screen's embedding and compares the observed one with that."""
