"""Five tests; which of them fail depends on httpx."""

import httpx


def site(environ, start_response):
    start_response("200 OK", [("content-type", "text/plain")])
    return [b"hi"]


def test_url_join():
    assert httpx.URL("http://shop.test/a/").join("b").path == "/a/b"


def test_app_shortcut():
    assert httpx.Client(app=site).get("http://shop.test/").text == "hi"


def test_explicit_transport():
    assert httpx.Client(transport=httpx.WSGITransport(app=site)).get("http://shop.test/").text == "hi"


def test_json_body():
    assert httpx.Request("POST", "http://shop.test/", json={"n": 1}).content == b'{"n": 1}'


def test_space_in_query():
    assert httpx.URL("http://shop.test/", params={"q": "a b"}).query == b"q=a+b"
