"""Tables, the HTML page, comparisons and status, all read from an output folder."""
