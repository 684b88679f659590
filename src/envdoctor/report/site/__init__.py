"""The static site: pages, feed and badge."""
