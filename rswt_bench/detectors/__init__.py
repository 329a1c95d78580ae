"""The interface that a detector implements, and how one is loaded by name."""
