"""Use the explorer and the reports as a reader would, in Chromium and Firefox."""

import html
import json
import re
from functools import cache
from itertools import combinations

import numpy as np
import pytest
import torch
from helpers import DATA, program, write_lines
from playwright.sync_api import expect, sync_playwright

from bass_nb.data.corpus import read_corpus
from bass_nb.data.summary_files import SummaryRow
from bass_nb.display.explanation import explain
from bass_nb.display.explorer import explore
from bass_nb.display.report import write_report
from bass_nb.evaluation import score
from bass_nb.parsing import parse, read_parse
from bass_nb.summarizer import Summarizer
from bass_nb.support.pretrained import load_tokenizer
from bass_nb.systems import build_model
from bass_nb.usg import build_graph

VALVE = read_parse(DATA / "parses/valve.json")
MARKUP = "The 📷 holds </script><script>document.title=1</script> and <!-- a <b>big</b> gear of $x$ in {{ 7*7 }} &amp;."

NO_PAGE_CACHE = {"browser.sessionhistory.max_total_viewers": 0}  # so that Back loads the page again

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
# Browsers differ in their handling of keys, of history and of highlights.
in_firefox_too = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def launched():
    with sync_playwright() as playwright:

        @cache
        def launch(name):
            if name == "chromium":
                return playwright.chromium.launch(
                    executable_path=program("chromium", "chromium-browser", "google-chrome")
                )
            firefox = program("firefox-esr", "firefox")
            return playwright.firefox.launch(
                channel="moz-firefox", executable_path=firefox, firefox_user_prefs=NO_PAGE_CACHE
            )

        yield launch


@pytest.fixture
def browser(request, launched):
    return launched(getattr(request, "param", "chromium"))


@pytest.fixture
def page(browser):
    """A page that must show no error and fetch nothing."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    yield page
    page.close()
    assert not faults


def show(page, folder, view):
    view.save(folder / "page.html")
    page.goto((folder / "page.html").as_uri())


def lit(page):
    return page.locator("#text .active").all_text_contents()


def fill(page, node):
    return page.evaluate("id => nodes.get(id).color.background", node)


def point_at_node(page, node):
    place, pane = (
        page.evaluate("id => network.canvasToDOM(network.getPosition(id))", node),
        page.locator("#graph canvas"),
    )
    pane.hover(position=place)


def test_pointing_works_both_ways(page, folder):
    show(page, folder, explore(build_graph(VALVE)))
    plain = fill(page, 2)
    point_at_node(page, 0)
    expect(page.locator("#text .active")).to_have_text(["A valve 10", "The valve", "the valve"])
    page.locator("#text span", has_text="a steel pipe").hover()
    assert lit(page) == ["a steel pipe"] and fill(page, 2) != plain
    page.locator("h1").hover()
    assert lit(page) == [] and fill(page, 2) == plain


def test_an_echo_stands_for_its_node(page, folder):
    graph = build_graph(VALVE)
    show(page, folder, explore(graph))
    drawn = page.evaluate("edges.get({filter: e => !e.hidden}).map(e => [e.from, boxes[e.to].node, e.label])")
    assert sorted(map(tuple, drawn)) == sorted(graph.edges(data="label"))
    echo = page.evaluate("boxes.findIndex(box => box.isEcho && box.node === 0)")
    point_at_node(page, echo)
    expect(page.locator("#text .active")).to_have_text(["A valve 10", "The valve", "the valve"])
    assert fill(page, echo) == fill(page, 0)
    assert page.evaluate("edges.get({filter: e => e.dashes && !e.hidden}).length") == 2


@in_firefox_too
def test_the_keyboard_does_everything(page, folder):
    show(page, folder, explore(build_graph(VALVE)))
    page.keyboard.type("/SPRING")
    expect(page.locator("#matches")).to_have_text("2 found")
    assert lit(page) == ["a spring"]
    page.keyboard.press("Enter")
    assert lit(page) == ["A spring"]
    for key in ["Escape", *["Tab"] * 5, "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    assert lit(page) == ["mounted"]
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert lit(page)[0] == "A valve 10"
    scale = page.evaluate("network.getScale()")
    page.keyboard.press("+")
    assert page.evaluate("network.getScale()") > scale
    page.locator("#variant").press("End")
    assert page.evaluate("nodes.get().map(node => node.label)").count("is mounted") == 1


def test_attention_is_the_models(page, folder):
    found = toy_explanation()
    found.words[1] = "</script><b>"
    show(page, folder, explore(found))
    assert page.locator("#summary span").all_text_contents() == found.words and not page.locator("b").count()
    page.locator("#summary span").first.click()
    page.keyboard.press("ArrowRight")
    fills = set()
    for stage, weights in (("before", found.before[1]), ("after", found.after[1])):
        page.locator(f"input[value={stage}]").check()
        top, (name, *shares) = weights.argmax(), page.locator("#weights tr").first.locator("td").all_text_contents()
        assert name == (found.graph.nodes[found.nodes[top]]["text"] if top else "(supernode)")
        for share, expected in zip(shares, (found.before[1, top], found.after[1, top]), strict=True):
            assert abs(float(share.rstrip("%")) - 100 * expected) < 0.01
        fills.add(tuple(fill(page, node) for node in found.graph))
    assert len(fills) == 2
    most = float(page.locator("#full-heat").text_content().rstrip("%"))
    both = [*found.before[1], *found.after[1]]
    assert abs(most - 100 * max(*both, 4 / len(found.nodes))) < 0.01
    assert page.locator("#weights tr").count() == len(found.nodes)
    page.locator("#variant").select_option("src")
    expect(page.locator("#other-variant")).to_be_visible()


def toy_explanation(**sizes):
    torch.manual_seed(0)
    summarizer = Summarizer(build_model("bass", init="tiny", **sizes), load_tokenizer("FacebookAI/roberta-base"))
    return explain(summarizer, VALVE, max_tokens=12)


def test_even_attention_looks_even_and_unread_nodes_are_marked(page, folder):
    found = toy_explanation(max_tokens=24)
    even = 1 / len(found.nodes)
    found.before[:] = found.after[:] = even + np.linspace(-0.001, 0.001, len(found.nodes))
    show(page, folder, explore(found))
    blues = [int(fill(page, node).rstrip(")").split(",")[2]) for node in found.nodes[1:]]
    assert max(blues) - min(blues) <= 2 and min(blues) > 190

    unread = [node for node in found.graph if node not in found.nodes]
    expect(page.locator("#unread")).to_contain_text(f"{len(unread)} grey nodes")
    inks = [page.evaluate("id => nodes.get(id).font.color", node) for node in (0, unread[0])]
    assert inks[0] != inks[1] and "flexible" in page.locator("#text .unread").all_text_contents()
    point_at_node(page, unread[0])
    expect(page.locator("#details")).to_contain_text("Not read")
    point_at_node(page, 0)
    expect(page.locator("#details")).to_contain_text(f"{100 * found.after[0, 1]:.2f}% after")


@in_firefox_too
def test_the_view_survives_back_and_reload(page, folder):
    show(page, folder, explore(toy_explanation()))
    page.locator("#variant").select_option("ud2")
    page.locator("input[value=before]").check()
    page.locator("#search").fill("spring")
    page.locator("#zoom-in").click()
    page.wait_for_function("() => location.hash.includes(`zoom=${network.getScale().toFixed(3)}`)")
    scale = page.evaluate("network.getScale()")
    (folder / "other.html").write_text("Elsewhere")
    page.goto((folder / "other.html").as_uri())
    for come_back in ("history.back()", "location.reload()"):
        page.evaluate(f"setTimeout(() => {come_back})")
        page.wait_for_timeout(500)
        expect(page.locator("#matches")).to_have_text("2 found")
        assert page.evaluate("[nodes.get(1).label, state.stage]") == ["is mounted", "before"]
        values = [page.locator(control).input_value() for control in ("#variant", "#search", "[name=stage]:checked")]
        assert values == ["ud2", "spring", "before"] and abs(page.evaluate("network.getScale()") - scale) < 0.002
    back = "new KeyboardEvent('keydown', {key: 'ArrowLeft', altKey: true, cancelable: true})"
    assert page.evaluate(f"['text', 'graph', 'summary'].every(id => byId(id).dispatchEvent({back}))")


def test_the_hit_and_the_kept_node_survive_a_reload(page, folder):
    show(page, folder, explore(build_graph(VALVE)))
    page.locator("#search").fill("spring")
    page.keyboard.press("Enter")
    for act in (lambda: None, page.locator("#text span", has_text="a steel pipe").click):
        act()
        page.locator("h1").hover()
        page.wait_for_function("() => location.hash.includes(`hit=1&node=${state.selected}&`)")
        before = lit(page)
        page.evaluate("setTimeout(() => location.reload())")
        page.wait_for_timeout(500)
        expect(page.locator("#matches")).to_have_text("2 of 2 found")
        assert lit(page) == before


def test_a_kept_node_stays_in_view_and_a_label_is_named(page, folder):
    show(page, folder, explore(build_graph(VALVE, "ud2")))
    page.evaluate("network.moveTo({scale: 3}); select(0)")
    kept = page.evaluate("network.getViewPosition()")
    page.locator("#text span", has_text="flexible").hover()
    assert page.evaluate("network.getViewPosition()") == kept
    show(page, folder, explore(build_graph(parse("Sam shut the valve off.\n\nשלום עולם."), "ud2")))
    page.locator("#search").fill("shut off")
    expect(page.locator("#matches")).to_have_text("1 found, 1 only in a node's label")
    assert page.locator("#text span").last.bounding_box()["x"] > page.locator("#text").bounding_box()["width"] / 2


def test_search_steps_through_every_hit_and_zoom_has_limits(page, folder):
    show(page, folder, explore(build_graph(parse("The valve’s arm is on a pipe. The valve is on the pipe."))))
    page.locator("#search").fill("valve's")
    expect(page.locator("#matches")).to_have_text("1 found")
    page.locator("#search").fill(".")
    page.keyboard.press("Enter")
    expect(page.locator("#matches")).to_have_text("2 of 2 found, in no node")
    for factor, limit in ((1.25, "3"), (0.8, "leastScale")):
        assert page.evaluate(
            f"(() => {{ for (let n = 0; n < 60; n++) zoom({factor}); return network.getScale() === {limit} }})()"
        )


def test_an_excerpt_says_so(page, folder):
    model, tokenizer = build_model("bass", init="tiny", max_tokens=60), load_tokenizer("FacebookAI/roberta-base")
    found = explain(Summarizer(model, tokenizer, read="central"), next(read_corpus(DATA / "patents")), max_tokens=4)
    show(page, folder, explore(found))
    expect(page.locator("#excerpt")).to_be_visible()
    assert page.locator(".gap").count() == len(found.gaps) > 0
    tops = page.evaluate(
        "[...document.querySelectorAll('.controls label')].map(label => label.getClientRects().length)"
    )
    assert tops == [1, 1]
    page.evaluate("byId('all-weights').scrollTop = 50; chooseWord(1)")
    assert page.evaluate("byId('all-weights').scrollTop") == 0


@in_firefox_too
def test_search_finds_what_is_in_view(page, folder):
    filler = " ".join(document.text for document in read_corpus(DATA / "patents"))[:3000]
    ending = "The 📷 has a Wi-Fi chip and an A/D converter (type 2).\n\nMounting\n\nA screw passes through holes."
    show(page, folder, explore(build_graph(parse(f"{filler}. {ending}"))))
    for wanted in ("wi-fi", "A/D", "through  hole", "converter (type"):
        page.locator("#fit").click()
        page.locator("#search").fill(wanted)
        assert re.fullmatch(r"[1-9] found", page.locator("#matches").text_content()), wanted
        underlined = page.evaluate("[...CSS.highlights.get('found')].map(String)")
        assert underlined[-1].lower() == " ".join(wanted.lower().split())
        assert page.evaluate("network.getScale() * BOX.line") >= 9.5
        point_at_node(page, page.evaluate("state.selected"))  # it is in view
    assert "\n\nMounting\n\n" in page.locator("#text").inner_text()

    for go_back in (page.locator("#readable").click, lambda: page.keyboard.press("1")):
        page.locator("#fit").click()
        assert page.evaluate("network.getScale() * BOX.line") < 9.5
        go_back()
        assert page.evaluate("network.getScale() * BOX.line") >= 9.5


def test_the_report_fits_a_phone_and_follows_the_theme(page, folder):
    row = {"id": "a" * 80, "summary": "b" * 200, "reference": "A valve."}
    scores = score(write_lines(folder / "a.jsonl", [row, row | {"id": "b"}]), folder / "a.jsonl")
    losses = [{"step": 1, "loss": 3.0}]
    write_report(folder / "report.html", "A run", scores, losses, [SummaryRow(**row)], build_graph(VALVE))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((folder / "report.html").as_uri())
    page.locator("summary").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("document.querySelector('.curve').getBoundingClientRect().right") <= 390
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_no_number_is_clipped_and_a_row_keeps_its_name(page, folder):
    openings = [document.text[:200] for document in read_corpus(DATA / "patents", split="test")]
    scores = score(openings, data=DATA / "patents")
    write_report(folder / "report.html", "A run", scores, [], [])
    page.goto((folder / "report.html").as_uri())
    assert page.evaluate("[...document.querySelectorAll('.wide')].every(box => box.scrollWidth <= box.clientWidth)")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.locator(".wide").first.evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
    assert page.get_by_role("rowheader", name="LexRank", exact=True).first.bounding_box()["x"] >= 0


def test_a_comparison_fits_a_phone_and_its_text_stays_text(page, folder):
    markup = MARKUP.replace("&amp;", "&")  # as cleaning leaves it
    documents = [{"id": f"{markup} {n}", "text": f"{markup} Part {n}.", "summary": markup} for n in range(30)]
    corpus = write_lines(folder / "test.jsonl", documents)
    ours = [own | {"summary": f"{markup} Said Zorro{'o' * 99}." + " So" * n} for n, own in enumerate(documents)]
    files = write_lines(folder / "plain.jsonl", documents), write_lines(folder / "<b>$_$.jsonl", ours)
    score(*files, data=corpus, report=folder / "both.html")
    page.goto((folder / "both.html").as_uri())
    assert page.locator("article").count() == 8 and not page.locator("b, script").count()
    first = page.locator("article").first
    assert first.locator("h4").text_content().startswith(f"{markup} 29")
    assert first.locator("dd").all_text_contents() == [markup, ours[29]["summary"], markup]
    assert (
        first.locator("mark.lacking").all_text_contents() == [f"Zorro{'o' * 99}"] and first.locator(".copied").count()
    )
    assert len({side.bounding_box()["y"] for side in first.locator("dl").all()}) == 1
    page.set_viewport_size({"width": 360, "height": 800})
    first.locator("summary").click()
    expect(first.locator("blockquote")).to_have_text(f"{markup} Part 29.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_text_stays_text(page, folder):
    graph = build_graph(parse(MARKUP))
    show(page, folder, view := explore(graph, title=MARKUP))
    assert page.locator("#text").text_content() == page.title() == MARKUP
    for node, phrases in graph.nodes(data="phrases"):
        page.locator("#text").press("ArrowRight")
        words = [MARKUP[start:end] for start, end in sorted({span for phrase in phrases for span in phrase})]
        assert "".join(lit(page)).replace(" ", "") == "".join(words).replace(" ", "")
        assert page.locator("#details strong").text_content().startswith(graph.nodes[node]["text"])
        assert not page.locator("b").count()

    page.goto("about:blank")
    page.set_content(view._repr_html_())
    assert page.frame_locator("iframe").locator("#text").text_content() == MARKUP

    row = {"id": MARKUP, "summary": MARKUP, "reference": MARKUP}
    scores = score(write_lines(folder / "<b>.jsonl", [row]))
    write_report(folder / "report.html", MARKUP, scores, [{"step": 1, "loss": 3.0}], [SummaryRow(**row)], graph)
    page.goto((folder / "report.html").as_uri())
    assert (
        page.locator("h3, dd, blockquote").all_text_contents() == [MARKUP] * 4 and not page.locator("b, script").count()
    )
    picture = page.evaluate("atob(document.images[1].src.split(',')[1])")
    assert "$" in picture and html.escape("<b>") in picture and "<script" not in picture


def test_a_large_graph_is_legible(page, folder):
    graph = build_graph(parse(" ".join(document.text for document in read_corpus(DATA / "patents")), max_words=1000))
    assert len(graph) >= 300
    show(page, folder, explore(graph))
    expect(page.locator("#size")).to_have_text(f"{len(graph)} nodes, {graph.number_of_edges()} edges")
    assert page.evaluate("network.getScale() * BOX.line") >= 9.5
    page.locator("#text").press("ArrowLeft")
    point_at_node(page, len(graph) - 1)  # the last node was brought into view
    for variant in ("src", "ppr"):
        page.locator("#variant").select_option(variant)
        page.evaluate("network.fit(); network.redraw()")
        boxes = page.evaluate(
            "nodes.getIds().map(id => network.body.nodes[id]).map(n => [n.x, n.y, n.shape.width, n.shape.height])"
        )
        for (x, y, width, height), (x2, y2, width2, height2) in combinations(boxes, 2):
            assert abs(x - x2) >= (width + width2) / 2 > 0 or abs(y - y2) >= (height + height2) / 2 > 0
    light = fill(page, 0)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"() => nodes.get(0).color.background !== {json.dumps(light)}")


def test_a_graph_may_be_empty(page, folder):
    show(page, folder, explore(build_graph(parse("A valve.", "none"))))
    page.locator("#text").press("ArrowRight")
    expect(page.locator("#size")).to_have_text("0 nodes, 0 edges")
