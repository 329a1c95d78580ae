"""Screens, actions and episodes, and what can be computed from them without a model."""
