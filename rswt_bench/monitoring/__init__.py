"""A detector as a guard in an agent's loop: its threshold, its verdicts, and how hard it is to fool."""
