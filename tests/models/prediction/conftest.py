import pytest


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page, which may neither log an error nor fetch anything."""
    tab, errors = browser.new_page(), []
    tab.on("console", errors.append)
    tab.on("pageerror", errors.append)
    tab.on("request", lambda request: request.url.endswith(".html") or errors.append(request.url))

    def open_path(path):
        tab.goto(path.as_uri())
        return tab

    yield open_path
    tab.close()
    assert not errors
