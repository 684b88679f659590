title: A widget's nightly builds
links: https://example.org/widget
python: 3.11
axes:
  widget: {pip: formatone, discover: {last: 2, prereleases: true}}
  mode: {env: MODE, values: [safe, fast]}
run: python -c "import formatone" 2>/dev/null
