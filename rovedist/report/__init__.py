"""Tables, figures and the page that show a run's results."""
