"""The theme, traces and layout helpers that all charts share."""
