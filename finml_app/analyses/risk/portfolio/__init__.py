"""The Risk page's Portfolio tab."""
