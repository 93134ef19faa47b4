"""The pages in Chromium. One module, so that its tests share a browser and the server with the models."""

import json
import re

from playwright.sync_api import expect

from tests.dashboard.support import CANCEL, CANCELLING, FAR, MENDED, NEW, OLD, ask, sizes, with_groups
from tests.doctor.programs import MANUAL
from tests.gateway.support import QUESTION, REWORDED, until, user
from tests.learning.support import OTHER, RESET

TOKEN = "operator-0123456789abcdef"


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def search(page, text):
    page.get_by_label("Search entries").fill(text)
    page.keyboard.press("Enter")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_reject_after_deletion_outlasts_the_history_and_is_undone(site, page):
    id = site.set(QUESTION)
    assert site.lookup(REWORDED)
    site.open("review")
    expect(page.locator("mark")).to_have_text(["do", "can"])
    site.cache.invalidate(id, namespace=site.namespace)
    click(page, "Reject")
    shows(page, "Marked wrong")
    site.clock.advance(30 * 86_400)
    site.set(QUESTION)
    assert site.lookup(REWORDED).refused_by == "rejected"
    follow(page, "Judged")
    shows(page, "the latest verdict first")
    click(page, "Undo")
    expect(page.get_by_role("button", name="Right")).to_be_visible()
    assert site.lookup(REWORDED)


def test_same_question_takes_effect(site, page):
    site.set("Can I return 2 items?")
    assert not site.lookup("Can I return 3 items?")
    site.open("review", outcome="refused")
    click(page, "Same question")
    shows(page, "Marked the same")
    assert site.lookup("Can I return 3 items?")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    exported = list(map(json.loads, download.value.path().read_text().splitlines()))
    assert {"a": "Can I return 2 items?", "b": "Can I return 3 items?", "same": True} in exported


def test_right_overrules_an_audit_of_that_answer_alone(site, page):
    site.set(QUESTION, OLD)
    site.audit(REWORDED, NEW)
    assert not site.lookup(REWORDED)
    site.open("review", outcome="disagreed")
    expect(page.locator("details mark")).to_have_text(["30", "14"])
    click(page, "Right")
    shows(page, "Marked right")
    assert site.lookup(REWORDED).response == OLD
    site.set("What is my balance made of?", "First. " + "Then more. " * 2000)
    site.audit("what is my balance made of", OTHER)
    page.reload()
    shows(page, "the first 20,000 of 22,007 characters")
    expect(page.get_by_text("Marked right")).to_have_count(1)


def test_callers_are_grouped_and_rejected_for_all(site, page):
    def hit(caller):
        site.provider.answer = lambda question: f"{RESET} ({caller})"
        site.ask(QUESTION, user=caller)
        return site.ask(REWORDED, user=caller).hit

    assert hit("ann") and hit("bo")
    site.open("review")
    expect(page.locator(".card")).to_have_count(1)
    shows(page, re.compile(r"Served 2 times\s*stand-in.*key \w{8}, user \w{8}; key"))
    click(page, "Reject")
    shows(page, "Marked wrong")
    assert hit("cy")
    click(page, "Reject for all callers")
    shows(page, "Marked wrong for all callers")
    assert not hit("di") and not hit("cy")


def test_reviews_are_paged_with_the_most_served_first(serve, page):
    proxy = serve(mode="shadow", judge=lambda one, other: False)
    for number in range(105):
        proxy.cache.set("m", f"Question {number}", OLD)
    for number in (7, 7, *range(105)):
        proxy.cache.fetch("m", f"Question {number}", lambda: NEW)
    page.goto(f"{proxy.url}/#review?outcome=disagreed")
    expect(page.locator(".card").first).to_contain_text(re.compile(r"Disagreed 3 times.*Question 7"))
    click(page.locator(".card").first, "Reject")
    shows(page, "Marked wrong")
    proxy.cache.set("m", "Question 7", OTHER)
    proxy.cache.fetch("m", "Question 7", lambda: NEW)
    page.reload()
    shows(page, "106 pairs, 105 without a verdict")
    page.goto(f"{proxy.url}/#review?outcome=disagreed&page=5")
    follow(page, "Next →")
    shows(page, "101 to 106 of 106")


def test_a_fact_in_200_entries_is_gone_in_five_clicks(serve, provider, page):
    proxy, questions = serve(), [f"Can order {number} be sent back?" for number in range(200)]
    provider.answer = lambda question: OLD if question in questions else OTHER
    for question in (*questions, QUESTION):
        ask(proxy, question)
    until(lambda: proxy.cache.stats().entries == 201)
    page.goto(proxy.url)
    page.evaluate("window.clicks = 0; addEventListener('click', () => clicks++, true)")
    follow(page, "Entries")
    expect(page.get_by_label("Search entries")).to_be_focused()
    page.keyboard.type("30 days")
    click(page, "Search")
    click(page, "Select all 200")
    click(page, "Delete…")
    expect(page.locator("dialog .passage mark")).to_have_text(["30 days"] * 200)
    assert proxy.cache.stats().entries == 201
    click(page, "Delete 200 entries")
    expect(page.get_by_role("status")).to_have_text("Deleted 200 entries.")
    assert page.evaluate("clicks") == 5
    assert not any(ask(proxy, question) for question in questions) and ask(proxy, QUESTION)


def test_search_tells_words_from_meaning_and_finds_what_is_kept(site, page):
    id = site.set("What are the terms?", "We are glad to help. " * 40 + OLD)
    site.set("Can I get my money back?", "Yes, we reimburse you for a month after the purchase.")
    site.set("怎么退货？", "您可以在三十天内申请退款。")
    site.ask([user("I bought a zither."), {"role": "assistant", "content": "A fine one."}, user("Can I return it?")])
    site.open("entries")
    search(page, "refund")
    expect(page.locator(".by-words .passage")).to_have_text([re.compile(rf"^….*{OLD}$")])
    shows(page, re.compile("money back.*similarity"))
    for text, found in (("退款", "怎么退货"), (id[:8], "What are the terms?"), ("zither", "in an earlier turn")):
        search(page, text)
        expect(page.locator(".by-words .entry")).to_have_text([re.compile(re.escape(found))])


def test_an_expired_fallback_is_found_and_labelled(site, page):
    site.ask(QUESTION, {"x-askonce-ttl": "60"})
    site.clock.advance(120)
    site.provider.script(503)
    assert site.ask(QUESTION).text == RESET
    for params in ({"text": "Security"}, {"text": "I forgot my login"}, {"state": "fallback"}):
        site.open("entries", **params)
        expect(page.locator(".entry")).to_contain_text(["Expired, served if the provider fails"])


def test_the_address_keeps_search_filters_and_page(serve, page):
    proxy = serve()
    for number in range(130):
        proxy.cache.set("big" if number < 120 else "small", f"Order {number}", OLD, tags=["old"] * (number < 110))
    ask(proxy, QUESTION)
    page.goto(f"{proxy.url}/#entries")
    search(page, "refund")
    page.wait_for_url(re.compile("refund"))
    expect(page.get_by_label("Namespace").locator("option")).to_have_text(["All namespaces", "default"])
    for label, value, total in (("Model", "big", 120), ("Tag", "old", 110), ("State", "fresh", 110)):
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        page.get_by_label(label, exact=True).select_option(value)
        shows(page, f"1 to 50 of {total}")
    page.reload()
    page.get_by_label("Select").first.check()
    follow(page, "Next →")
    shows(page, "110 entries, 1 selected")
    shows(page, "51 to 100 of 110")
    page.locator(".entry").first.click()
    shows(page, "Lifetime")
    page.go_back()
    page.reload()
    shows(page, "51 to 100 of 110")
    expect(page.get_by_label("Search entries")).to_have_value("refund")


def test_a_corrected_answer_is_what_the_proxy_replays(site, page):
    id = site.ask(QUESTION).headers["x-askonce-entry"]
    site.open(f"entries/{id}")
    click(page, "Correct the answer")
    page.get_by_label("Corrected answer").fill(NEW)
    site.cache.correct(id, OLD, namespace=site.namespace)
    click(page, "Save")
    shows(page, re.compile(f"replaced meanwhile.*{OLD}"))
    click(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Corrected.")
    assert [(said.hit, said.text) for said in map(site.ask, (QUESTION, REWORDED))] == [(True, NEW)] * 2


def test_every_link_is_listed_and_an_outdated_preview_is_made_anew(serve, clock, page):
    proxy = serve()
    parent = proxy.cache.set("m", "The policy", OLD, ttl=10).id
    id = proxy.cache.set("m", "A summary", OLD, derived_from=[parent]).id
    for number in range(60):
        proxy.cache.set("m", f"Mail {number}", OLD, derived_from=[id])
    clock.advance(20)
    page.goto(f"{proxy.url}/#entries/{id}")
    expect(page.locator(".parents .entry")).to_have_text([re.compile("The policy.*parent.*Expired")])
    expect(page.locator(".children .entry", has_text="child")).to_have_count(60)
    click(page, "Delete…")
    expect(page.locator("dialog .entry")).to_have_count(61)
    expect(page.locator("dialog .entry", has_text="derived")).to_have_count(60)
    proxy.cache.set("m", "A late one", OLD, derived_from=[id])
    click(page, "Delete 61 entries")
    expect(page.locator("dialog.wide")).to_contain_text("This is the new preview")
    click(page, "Delete 62 entries")
    expect(page.locator(".entry")).to_have_text([re.compile("The policy")])


def test_markup_is_text_and_a_right_to_left_row_keeps_its_start_at_phone_width(site, page):
    markup = "<script>document.title = 'ran'</script><b>" + "wide" * 40
    site.set("كيف يمكنني استرداد المبلغ الذي دفعته " * 5)
    site.set(markup, markup)
    page.set_viewport_size({"width": 360, "height": 700})
    site.open("entries")
    expect(page.locator(".entry strong").first).to_have_text(markup)
    expect(page.locator(".entry strong").last).to_have_css("direction", "rtl")
    page.locator(".entry").first.click()
    expect(page.locator("div.text")).to_have_text([markup, markup])
    assert (page.title(), page.locator("main script, main b").count()) == ("askonce", 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_signing_in_keeps_the_page_and_empty_pages_say_what_to_do(serve, page):
    def sign_in(token):
        page.get_by_label("Access token").fill(token)
        click(page, "Open")

    proxy = serve(token=TOKEN)
    proxy.http.headers["x-askonce-token"] = TOKEN
    ask(proxy, "What time is it right now?")
    page.goto(proxy.url)
    sign_in("wrong")
    expect(page.get_by_role("alert")).to_contain_text("missing or wrong")
    sign_in(TOKEN)
    shows(page, re.compile("OPENAI_BASE_URL.*it asks about the present moment", re.DOTALL))
    for name, advice in (("Review", "in other words"), ("Entries", "Point your client")):
        follow(page, name)
        expect(page.locator(".empty")).to_contain_text(advice)
    page.goto(f"{proxy.url}/#entries/{proxy.cache.set('m', QUESTION, OLD).id}")
    click(page, "Correct the answer")
    page.get_by_label("Corrected answer").fill(NEW)
    page.evaluate("sessionStorage.setItem('askonce-token', 'lapsed')")
    click(page, "Save")
    sign_in(TOKEN)
    expect(page.get_by_role("status")).to_have_text("Corrected.")


def test_the_overview_gives_reasons_by_namespace_and_period(site, page):
    site.set("Can I return 2 items?", ttl=None)
    site.lookup("Where is the warehouse?")
    site.open("overview")  # which also writes the counts, in this hour
    shows(page, "Of 1 lookup")
    site.clock.advance(3 * 86_400)
    for prompt in ("Can I return 2 items?", "Can I return 2 items?", "Can I return 3 items?"):
        site.lookup(prompt)
    site.ask("What time is it right now?")
    page.reload()
    for said in (r"nothing similar was stored\s*1", r"was refused\s*1", r"Refusals\s*1", r"will change\s*1"):
        shows(page, re.compile(said))
    expect(page.get_by_role("row", name="Missed").get_by_role("cell")).to_have_text(list("0001001"))
    follow(page, "24 hours")
    shows(page, "Of 3 lookups")
    assert site.cache.stats(hours=24, namespace=site.namespace).miss_reasons == {"a similar prompt was refused": 1}


def test_a_tightened_or_stopped_profile_shows(site, page):
    rates = site.cache.internal.engine.error_rates
    site.lookup(QUESTION)
    for wrong, said in ((3, "is tightened in"), (9, "has stopped serving by meaning")):
        for _ in range(wrong):
            rates.record(site.namespace, "audited", "", agreed=False)
        site.open("overview", namespace="")
        shows(page, f"The profile audited {said}")
    assert site.cache.stats(namespace="*").tightened["audited"] == 4


def test_shadow_mode_reads_as_would_have_saved(serve, provider, page):
    provider.answer = lambda question: RESET
    proxy = serve(mode="shadow")
    ask(proxy, QUESTION, model="gpt-4o")
    until(lambda: proxy.cache.stats().entries)
    ask(proxy, QUESTION, model="gpt-4o")
    until(lambda: proxy.cache.stats().shadow.exact.compared)
    page.goto(proxy.url)
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"Would have hit\s*50%.*Would have saved\s*\$0\.0*[1-9]"))
    expect(page.get_by_text("Money saved")).to_have_count(0)


def test_a_fixed_finding_is_resolved_and_its_fix_is_not_blamed(serve, clock, page):
    proxy = serve()

    def send(numbers, first_line):
        for number in numbers:
            system = {"role": "system", "content": first_line.format(number) + MANUAL}
            ask(proxy, [system, user(f"Can order {number} be sent back?")], model="gpt-4o")
            until(lambda sent=number + 1: proxy.cache.stats().entries == sent)
            clock.advance(20)

    page.goto(f"{proxy.url}/#prompt-cache")
    shows(page, "Send a few")
    send(range(3), "Now: 2027-01-15 08:0{}\n")
    page.reload()
    shows(page, re.compile(r"1 open finding in.*timestamp.*\$0\.0.*Last seen Jan 1"))
    send(range(3, 7), "")
    page.reload()
    shows(page, "0 open findings and 1 resolved")


def test_a_group_is_listed_and_corrected_as_a_whole(serve, provider, page):
    proxy = with_groups(serve, provider, profiles={"default": {"audit_rate": 0}})
    assert ask(proxy, FAR)
    page.goto(proxy.url)
    shows(page, re.compile(r"Hits that groups served\s*1\s*Settled groups\s*1\s*Growing groups, of fewer than 3\s*1"))
    follow(page, "See the groups")
    expect(page.locator(".card")).to_contain_text(["5 questions, 1 hit", "It needs 1 more answer"])
    shows(page, CANCEL)
    follow(page, CANCELLING[2])
    expect(page.locator(".agrees .entry")).to_have_count(4)
    click(page, "Correct the group…")
    page.get_by_label("Corrected answer").fill(MENDED)
    expect(page.locator("b, main i")).to_have_count(0)
    proxy.cache.invalidate(containing="terminated")
    click(page, "Correct 5 answers")
    expect(page.locator("dialog.wide")).to_contain_text("nothing was corrected")
    click(page, "Correct 4 answers")
    expect(page.locator("#notice")).to_contain_text("Corrected 4 answers.")
    until(lambda: sizes(proxy) == [4, 2])
    follow(page, "Groups")
    expect(page.locator(".card").first).to_contain_text(MENDED)
