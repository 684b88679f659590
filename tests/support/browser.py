"""Helpers for tests in a browser."""


def reload(page):
    """Reload from inside the page. `page.reload()` may take the address from before the page last changed it."""
    with page.expect_event("load"):
        page.evaluate("() => { setTimeout(() => location.reload()) }")
