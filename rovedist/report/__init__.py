"""Tables, figures, maps and the HTML report."""
