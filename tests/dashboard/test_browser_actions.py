"""In Chromium: an action does what was last shown, and the reader keeps their place."""

import re

import anthropic
import openai
import pytest
from playwright.sync_api import expect

from askonce.core.keys import OwnerFilter
from tests.dashboard.support import API, NEW, OLD, ask
from tests.dashboard.test_browser import TOKEN, click, follow, search, shows
from tests.gateway.support import KEY, QUESTION, REWORDED, body_of, until, user


@pytest.fixture
def desk(serve, provider):
    """Makes a proxy without models that has stored so many answers."""

    def fill(count):
        proxy, provider.answer = serve(), lambda question: OLD
        for number in range(count):
            ask(proxy, f"Can order {number} be sent back?")
        until(lambda: proxy.cache.stats().entries == count)
        return proxy

    return fill


def test_a_deletion_waits_for_its_preview_and_a_correction_for_a_look_at_new_children(serve, provider, page):
    proxy = serve()  # only the library and MCP can derive one answer from another
    id = proxy.cache.set("m", "The policy", OLD).id
    page.goto(f"{proxy.url}/#entries/{id}")
    click(page, "Correct the answer")
    page.get_by_label("Corrected answer").fill(NEW)
    late = proxy.cache.set("m", "A late mail", OLD, derived_from=[id]).id
    click(page, "Save")
    shows(page, re.compile("Not saved.*deletes the 1 entry derived.*A late mail"))
    assert proxy.cache.entry(late) and proxy.cache.entry(id).response == OLD
    click(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Corrected, and 1 derived entry deleted.")

    child, held = proxy.cache.set("m", "A summary", NEW, derived_from=[id]).id, []
    page.reload()
    click(page, "Delete…")
    confirm = page.get_by_role("button", name="Delete 2 entries")
    expect(confirm).to_be_enabled()
    page.route("**/preview", lambda route: held.append(route))
    page.get_by_role("checkbox").uncheck()
    confirm.click(force=True)
    expect(confirm).to_be_disabled()
    held.pop().abort()  # the box then says again what the list does
    expect(page.get_by_role("checkbox")).to_be_checked()
    page.unroute("**/preview")
    page.get_by_role("checkbox").uncheck()
    click(page, "Delete 1 entry")
    expect(page.get_by_role("status")).to_have_text("Deleted 1 entry.")
    assert proxy.cache.entry(child) and not proxy.cache.entry(id)


@pytest.mark.both_stores
def test_what_is_derived_after_the_last_check_stays(serve, monkeypatch):
    proxy = serve()
    cache, store = proxy.cache, proxy.cache.internal.engine.store
    id = cache.set("m", "The policy", OLD).id

    def derive_before(name):
        real = getattr(store, name)

        def late(*arguments, **named):
            if name == "replace_answer" or not arguments[3]:  # not for a preview
                cache.set("m", name, OLD, derived_from=[id])
            return real(*arguments, **named)

        monkeypatch.setattr(store, name, late)

    derive_before("replace_answer")
    seen = proxy.http.get(f"{API}/entry?id={id}").json()["entry"]["seen"]
    assert proxy.http.post(f"{API}/correct", json={"id": id, "response": NEW, "seen": seen}).status_code == 409
    derive_before("invalidate_ids")
    order = {"ids": [id], "cascade": True}
    order["seen"] = proxy.http.post(f"{API}/preview", json=order).json()["seen"]
    assert len(proxy.http.post(f"{API}/invalidate", json=order).json()["deleted"]) == 2
    assert [each.entry.prompt for each in cache.entries()] == ["invalidate_ids"]


def test_a_corrected_entry_is_no_longer_ticked_or_deleted(desk, page):
    proxy = desk(4)

    def correct_first(text):
        page.locator(".entry").first.click()
        click(page, "Correct the answer")
        page.get_by_label("Corrected answer").fill(text)
        click(page, "Save")
        expect(page.locator("textarea")).to_have_count(0)
        follow(page, "← Back to the list")

    page.goto(f"{proxy.url}/#entries?text=30+days")
    for index in range(3):
        page.get_by_label("Select").nth(index).check()
    correct_first(NEW)
    shows(page, "3 entries, 2 selected")
    id = re.search(r"/(\w+)", page.locator(".entry").first.get_attribute("href"))[1]
    proxy.cache.correct(id, "It is no longer 30 days.")  # by someone else, and it is still listed
    page.reload()
    shows(page, "3 entries, 1 selected")
    click(page, "Select all 3")
    correct_first("It is 14 days, not 30 days.")
    shows(page, "3 entries, 2 selected")
    click(page, "Delete…")
    expect(page.locator("dialog .entry")).to_have_count(2)
    proxy.cache.correct(proxy.cache.entries(containing=f'"{OLD}"')[0].entry.id, "Until May it was 30 days.")
    click(page, "Delete 2 entries")
    expect(page.locator("dialog.wide")).to_contain_text(re.compile("This is the new preview.*Until May"))
    assert proxy.cache.stats().entries == 4


def test_the_list_keeps_its_scroll_search_ticks_and_focus(desk, page):
    proxy = desk(30)
    proxy.http.headers["x-askonce-namespace"] = "other"
    ask(proxy, QUESTION)
    until(lambda: proxy.cache.stats(namespace="*").entries == 31)
    page.goto(f"{proxy.url}/#entries")
    search(page, "order")
    shows(page, "30 entries")
    page.get_by_label("Select").nth(25).check()
    row = page.locator(".entry").nth(25)
    for reload, back in ((False, page.go_back), (True, lambda: follow(page, "← Back to the list"))):
        row.scroll_into_view_if_needed()
        before = page.evaluate("scrollY")
        row.click()
        shows(page, "Lifetime")
        if reload:
            page.reload()
        back()
        expect(row).to_be_focused()
        assert page.evaluate("scrollY") == before > 0
        expect(page.get_by_label("Search entries")).to_have_value("order")
    follow(page, "Review")
    shows(page, "No hits by meaning")
    follow(page, "Entries")
    shows(page, "30 entries, 1 selected")
    expect(page.get_by_label("Select").nth(25)).to_be_checked()
    page.get_by_label("Namespace").focus()
    for name in ("default", "other"):
        page.keyboard.press("ArrowDown")
        page.wait_for_url(re.compile(f"namespace={name}"))
        shows(page, "Nothing matches" if name == "other" else re.compile(r"30 entries(?!,)"))
        expect(page.get_by_label("Namespace")).to_be_focused()


def test_each_conversation_has_a_card_and_a_double_click_is_one_verdict(site, page):
    def talk(about, question):
        opening = [user(f"I bought a {about}."), {"role": "assistant", "content": f"The {about} has an app."}]
        site.provider.answer = lambda question: {"zither": OLD, "tractor": "Hold the key for ten seconds."}[about]
        return site.ask([*opening, user(question)]).hit

    for about in ("zither", "tractor"):
        assert not talk(about, QUESTION) and talk(about, REWORDED)
    site.open("review")
    shows(page, "2 pairs, 2 without a verdict")
    card = page.locator(".card", has_text="zither")
    expect(card.locator(".turns p")).to_have_text(["User: I bought a zither.", "Assistant: The zither has an app."])
    reject = card.get_by_role("button", name="Reject", exact=True)
    reject.scroll_into_view_if_needed()
    box = reject.bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 10)
    shows(page, "2 pairs, 1 without a verdict")
    page.mouse.click(box["x"] + 20, box["y"] + 10)
    card.get_by_role("button", name="Reject for all callers").hover()
    page.mouse.down(click_count=2)  # the second half of a double click, wherever it lands
    page.mouse.up(click_count=2)
    expect(card.locator(".badge.bad")).to_have_text("Marked wrong")
    assert not talk("zither", REWORDED) and talk("tractor", REWORDED)
    assert not any(each.all_callers for each in site.cache.reviews(namespace=site.namespace))
    card.get_by_role("button", name="Undo").click()
    shows(page, "2 pairs, 2 without a verdict")

    listed = site.proxy.http.get(f"{API}/reviews?namespace={site.namespace}").json()["reviews"]
    [order] = [each for each in listed if "zither" in str(each["turns"])]
    site.proxy.http.post(f"{API}/verdict", json=order | {"verdict": "wrong", "allCallers": True})
    click(card, "Right")
    expect(card).to_contain_text("Marked wrong for all callers")

    site.cache.invalidate(site.ask("I bought a zither.").headers["x-askonce-entry"], namespace=site.namespace)
    assert not any(
        b"zither" in each.body
        for each in site.cache.internal.engine.store.read_verdicts(OwnerFilter(site.namespace, None))
    )


def test_with_a_token_the_empty_pages_steps_work(serve, page, monkeypatch):
    page.goto(serve(token=TOKEN).url)
    page.get_by_label("Access token").fill(TOKEN)
    click(page, "Open")
    steps = page.locator("pre").inner_text()
    assert TOKEN not in steps
    variables = dict(re.findall(r'export (\w+)="?([^"\n]+)', steps.replace("$ASKONCE_TOKEN", TOKEN)))
    assert all(variables[f"{sdk}_BASE_URL"].startswith("http://127.0.0.1:") for sdk in ("OPENAI", "ANTHROPIC"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with openai.OpenAI(api_key=KEY) as one, anthropic.Anthropic(api_key=KEY) as other:
        assert one.chat.completions.create(**body_of("chat")).choices
        assert other.messages.create(**body_of("messages")).content


def test_vouched_rows_are_listed_grouped_and_corrected(serve, cli, tmp_path, page):
    rows = ["question,answer", f"Refunds?,{OLD}", f"Returns?,{OLD}", "Hours?,Nine to five."]
    (tmp_path / "faq.csv").write_text("\n".join(rows))
    cli("import", tmp_path / "faq.csv", "--vouched", "--no-embed")
    proxy = serve()
    assert ask(proxy, "Refunds?")
    page.goto(f"{proxy.url}/#entries")
    expect(page.locator(".entry")).to_have_text([re.compile("Vouched.*any model.*every caller")] * 3)
    follow(page, "Groups")
    expect(page.locator(".card")).to_contain_text([re.compile("2 questions, 1 hit.*Vouched"), "1 question, 0 hits"])
    click(page.locator(".card").first, "Correct the group…")
    page.get_by_label("Corrected answer").fill(NEW)
    click(page, "Correct 2 answers")
    expect(page.locator("#notice")).to_contain_text("Corrected 2 answers. Change the sheet too")
    reply = proxy.http.post("/v1/chat/completions", json=body_of("chat", "Returns?"))
    assert reply.json()["choices"][0]["message"]["content"] == NEW
    follow(page, "Returns?")
    expect(page.locator(".agrees .entry")).to_have_text([re.compile("Refunds")])
    follow(page, "← Back to the list")
    shows(page, "2 groups")
