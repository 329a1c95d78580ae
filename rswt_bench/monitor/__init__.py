"""A detector with a threshold, for an agent's loop: calibration, verdicts and the stress test."""
