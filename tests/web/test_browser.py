"""The page in a real browser."""

import re
import threading

import pytest

from tests.data.backends.engines import enabled
from tests.web.visitor import HOSTILE, LIKED, ids_in

_OFFLINE = [
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    path = enabled("chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


class Person:
    def __init__(self, page):
        from playwright.sync_api import expect

        self.page, self.expect = page, expect

    def sees(self, part, text):
        self.expect(self.page.locator(part)).to_contain_text(text)

    def clicks(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def waits(self):
        self.page.wait_for_load_state()
        self.expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def opens(self, tab):
        self.page.get_by_role("link", name=tab, exact=True).click()
        self.page.wait_for_url(f"**/{tab.lower()}?*")
        self.waits()

    def chooses_songs(self):
        self.clicks("songs")
        self.sees("#rule", "No rule yet")

    def pastes(self, entries=LIKED):
        self.page.get_by_label("Paste ids").fill("\n".join(map(str, entries)))
        self.clicks("Tick these")
        self.sees("#rule", "Rows where")
        self.waits()


@pytest.fixture
def person(chromium, serve, music):
    """Return someone at the first page. No script may fail, and nothing may be fetched from elsewhere."""
    server, faults = serve(music), []
    threading.Thread(target=server.run, daemon=True).start()
    with chromium.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", lambda sent: f"127.0.0.1:{server.port}/" in sent.url or faults.append(sent.url))
        page = context.new_page()
        page.goto(server.address)
        yield Person(page)
    assert faults == []


def test_from_a_search_to_a_saved_view_and_a_playlist(person, music):
    page = person.page
    person.chooses_songs()
    page.get_by_role("searchbox").fill("onerror")
    person.sees("#search", HOSTILE)
    assert page.locator("img").count() == 0
    page.get_by_role("searchbox").fill("jazz")
    person.expect(page.locator("#search")).not_to_contain_text(HOSTILE)
    person.clicks("tempo")
    person.expect(page.locator("[aria-sort]")).to_have_text("tempo")
    for place in range(3):
        page.locator("#search").get_by_role("checkbox").nth(place).check()
    person.sees("#rule", "3 examples")
    person.waits()
    page.locator("#likely").get_by_role("checkbox").first.click()
    person.sees("#ticked", "Your 4 examples")
    page.reload()
    person.sees("#ticked", "Your 4 examples")
    page.locator("#ticked").get_by_role("checkbox").first.click()
    person.sees("#ticked", "Your 3 examples")
    person.pastes([*LIKED, 99999])
    person.sees("#ticked", "99999 was not found")

    person.opens("Save")
    page.get_by_label("Only the best").fill("10")
    person.clicks("Try this")
    person.clicks("Keep it")
    person.sees("#commands", "--top 10")
    page.get_by_label("Name", exact=True).fill("songs")
    person.clicks("Save the view")
    person.sees("#save [role=alert]", "songs")
    page.get_by_label("Name", exact=True).fill("calm")
    person.clicks("Save the view")
    person.sees("#save [role=status]", "Saved the view calm.")
    with page.expect_download() as download:
        page.get_by_role("link", name="Playlist").click()
    page.get_by_label("Dialect").select_option("mysql")
    person.sees("#statement", "`songs`")
    person.clicks("Copy the SQL")
    person.sees("#sql", "Copied.")
    assert "`songs`" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("link", name="pcquery").click()
    person.sees("#contents", "OK: the view has 10 rows")
    assert list(map(int, re.findall(r"music/(\d+)", download.value.path().read_text()))) == ids_in(
        music, "calm"
    )


def test_keys_answer_and_clicks_correct_in_two_tabs(person):
    page = person.page
    person.chooses_songs()
    dropped = page.evaluate_handle(
        "text => "
        "{ const data = new DataTransfer(); data.items.add(new File([text], 'liked.csv')); return data; }",
        "id\n" + "\n".join(map(str, LIKED)),
    )
    page.dispatch_event("#list", "drop", {"dataTransfer": dropped})
    person.sees("#rule", "tempo <")
    person.opens("Questions")
    for key, step in ("s", "Skip"), ("n", "No to"), ("y", "Yes to"):
        page.keyboard.press(key)
        person.sees("#history > div > ul", step)
        person.waits()
    person.sees("#question", "2 answers")

    other = Person(page.context.new_page())
    other.page.goto(page.url)
    other.opens("Rows")
    other.page.locator("#rows").get_by_role("button", name="sad", exact=True).first.click()
    other.clicks("Ban")
    other.sees("#preview", "Leaving")
    other.clicks("Keep it")
    other.sees("#rule", '"sad"')

    page.bring_to_front()
    person.opens("Adjust")
    person.sees("#rule", '"sad"')
    page.get_by_label("To", exact=True).first.fill("77")
    person.clicks("Move the bound")
    person.clicks("Keep it")
    person.sees("#rule", re.compile("tempo <=? 77"))
    person.sees("#history > div > ul", "Move the bound")
    person.clicks("Undo")
    person.expect(page.locator("#rule")).not_to_contain_text(re.compile("tempo <=? 77"))


def test_slow_work_shows_progress_and_can_be_cancelled(person, monkeypatch):
    from pcquery.notices import progress
    from pcquery.service.drafting import Progress

    def endless(self):
        for _ in range(1200):
            progress("Thinking hard")
            threading.Event().wait(0.05)

    person.chooses_songs()
    monkeypatch.setattr(Progress, "settle", endless)
    person.page.locator("#search").get_by_role("checkbox").first.check()
    person.sees("#progress", "Thinking hard")
    person.clicks("Cancel")
    person.sees("#rule [role=alert]", "Cancelled")
    person.sees("#ticked", "Your 1 example")


@pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (1280, "light")])
def test_each_screen_fits_and_is_accessible(person, width, scheme):
    from axe_playwright_python.sync_playwright import Axe

    page, axe = person.page, Axe()

    def check():
        person.waits()
        found = axe.run(page).response["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in found] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    check()
    person.chooses_songs()
    person.pastes([*LIKED, 1, 99999])
    check()
    for tab in "Questions", "Adjust", "Options", "Audit", "Save", "Rows":
        person.opens(tab)
        check()
    person.clicks("Near misses")
    check()
    page.locator("#rows").get_by_role("button", name="sad", exact=True).first.click()
    check()
    person.clicks("Ban")
    person.sees("#preview", "Keep it")
    check()
