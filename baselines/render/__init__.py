"""Render-then-judge: a world model predicts the next screen as HTML or text, and a VLM compares the outcome."""
