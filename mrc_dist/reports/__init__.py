"""The tables, the HTML page and the status, all read from an output folder."""
