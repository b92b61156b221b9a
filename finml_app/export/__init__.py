"""Files for download: tables, and a report of several pages with its script and notebook."""
