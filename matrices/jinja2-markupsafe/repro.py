"""Render one template. Healthy: exit 0."""

import jinja2

text = jinja2.Template("{{ a }} and {{ b }}").render(a="salt", b="pepper")
assert text == "salt and pepper", text
print("ok")
