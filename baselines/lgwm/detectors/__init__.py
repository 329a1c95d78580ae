"""LGWM, its harm head and their controls as detectors."""
