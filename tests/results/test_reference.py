import re
from pathlib import Path

import msgspec

from envdoctor.results.model import Results


def test_the_reference_names_every_stored_field():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/results.md").read_text()))
    _, structs = msgspec.json.schema_components([Results])
    stored = {field for struct in structs.values() for field in struct.get("properties", ())}
    assert stored and stored - documented == set()
