"""Results may come from a stranger, so `replay` sends a variable to their index only when it is told to."""

import uuid


def test_a_variable_in_an_index_url_must_be_allowed(user, index):
    name = f"lamp{uuid.uuid4().hex[:8]}"
    index.publish(name, "1.0")
    user.env = {"FOLDER": "simple"}
    url = index.url.replace("simple", "${FOLDER}")
    assert user.run(f"python: 3.11\npip: ['--index-url {url}', {name}]\nrun: 'true'").cell["outcome"] == "pass"

    replay = ("matrix", "replay", "reports/m", "--engine", "local")
    asked = []
    index.fault = asked.append
    refused = user(*replay)
    assert (refused.code, asked) == (2, [])
    assert "--allow-variable FOLDER" in refused.err
    assert user(*replay, "--allow-variable", "FOLDER").code == 0
