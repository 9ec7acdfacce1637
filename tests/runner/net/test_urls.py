import pytest

from oloproof_runner.net.urls import (
    as_origin,
    is_loopback_url,
    origin_of,
    parse_base_url,
    parse_url,
)


@pytest.mark.parametrize(
    ("url", "is_valid", "is_base_url"),
    [
        ("http://localhost:8080/v1", True, True),
        ("HTTPS://App.Test.", True, True),
        ("http://[::1]:80/", True, True),
        ("http://my_host", True, True),
        ("https://straße.test", True, True),
        ("https://xn--bcher-kva.test", True, True),
        ("http://me:word@app.test", True, False),
        ("http://app.test/?key=1", True, False),
        (" http://app.test", True, False),
        ("http://127.0.0.01", True, False),
        ("http://127.1", True, False),
        ("https://\uff41pi.openai.com", True, False),
        ("https://xn--a.test", True, False),
        ("http://a%41", True, False),
        ("localhost:8080", False, False),
        ("ftp://app.test", False, False),
        ("http:///v1", False, False),
        ("http://a..b", False, False),
        ("http://a b", False, False),
        ("http://[zz]", False, False),
        ("http://app.test:0", False, False),
        ("http://app.test:65536", False, False),
        ("http://app.test:port", False, False),
        ("http://app.test/\n", False, False),
    ],
)
def test_which_urls_are_valid(url, is_valid, is_base_url):
    assert (parse_url(url) is not None, parse_base_url(url) is not None) == (is_valid, is_base_url)


@pytest.mark.parametrize(
    ("url", "is_local"),
    [
        ("http://LocalHost:1", True),
        ("http://127.0.0.2", True),
        ("http://[::1]:1", True),
        ("http://127.0.0.1.app.test", False),
        ("http://localhost@app.test", False),
        ("http://0.0.0.0", False),
    ],
)
def test_which_urls_are_loopback(url, is_local):
    assert is_loopback_url(url) is is_local


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTPS://App.Test:443/v1?a=b", "https://app.test"),
        ("http://user:pass@app.test:8080", "http://app.test:8080"),
        ("http://[::1]:80/", "http://[::1]"),
        ("http://app.test#@other.test", "http://app.test"),
        ("http://app.test\\@other.test", None),
        ("http://a@app.test@other.test", None),
        ("http://app.test:99999", None),
        ("http://\u212aey.test", None),
    ],
)
def test_origins(url, origin):
    assert origin_of(url) == origin


@pytest.mark.parametrize(
    "text",
    [
        "app.test",
        "https://app.test/v1",
        "https://*.test",
        "*",
        "https://app.test?",
        "https://u@app.test",
    ],
)
def test_what_is_not_an_origin(text):
    with pytest.raises(ValueError, match="not an origin"):
        as_origin(text)
