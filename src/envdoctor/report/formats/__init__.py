"""Results for a terminal, as JUnit XML and as Markdown."""
