"""`as_of` on an index that gives the upload times of most files, but not of all."""

import uuid


def test_only_the_pinned_release_needs_an_upload_time(user, index):
    name = f"lamp{uuid.uuid4().hex[:8]}"
    user.env = {"PIP_INDEX_URL": index.url}
    for version in ("1.0", "2.0", "3.0"):
        index.publish(name, version)
    _, late, undated = index.projects[name]
    late["upload-time"] = "2025-06-01T00:00:00Z"
    del undated["upload-time"]
    matrix = f"python: 3.11\nas_of: 2025-01-01\naxes: {{lib: {{pip: {name}, values: ['2.0', '3.0']}}}}\nrun: 'true'"
    assert user.run(matrix).outcomes == {"lib=2.0": "uninstallable", "lib=3.0": "unavailable"}
