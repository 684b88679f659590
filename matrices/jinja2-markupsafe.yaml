title: Rendering a jinja2 template
description: Jinja 2 sets no upper bound on MarkupSafe, so a fresh install pairs it with a release that it cannot import.
links: https://github.com/pallets/jinja/issues/1596

python: 3.9
files: jinja2-markupsafe/repro.py
run: python repro.py

axes:
  jinja2: {pip: jinja2, values: [2.10.3, 2.11.3, 3.0.3]}
  markupsafe: {pip: markupsafe, values: [1.1.1, 2.0.1, 2.1.0, 2.1.5]}

expect:
  - when: {jinja2: "<3", markupsafe: ">=2.1"}
    outcome: fail
    output: cannot import name 'soft_unicode'
    recognize: cannot import name '?soft_unicode
    note: MarkupSafe 2.1 removed soft_unicode, which Jinja 2 imports.
    fix: Upgrade to Jinja 3, or hold MarkupSafe at 2.0.1.
    link: https://github.com/pallets/jinja/issues/1596
  - when: {jinja2: ">=3", markupsafe: "<2"}
    outcome: uninstallable
    note: Jinja 3 requires MarkupSafe 2.0 or later.
