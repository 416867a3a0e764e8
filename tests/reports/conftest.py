import pytest

from tests.support.browsers import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser):
    errors, pages = [], []

    def open_report(output, fragment="", width=1280, **options):
        pages.append(browser.new_page(viewport={"width": width, "height": 800}, **options))
        pages[-1].on("pageerror", lambda error: errors.append(error))
        pages[-1].goto((output / "report.html").as_uri() + fragment)
        return pages[-1]

    yield open_report
    for page in pages:
        page.close()
    assert errors == []
