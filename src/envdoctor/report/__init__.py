"""Results for readers: the site, the terminal, JUnit and Markdown."""
