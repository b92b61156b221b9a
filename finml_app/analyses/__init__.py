"""One package per page, with its view, charts and text."""
