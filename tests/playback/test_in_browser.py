"""The page, as a reader uses it in headless Chromium."""

import json
import random
import re
import sys
from functools import cache
from html import escape

import httpx
import pytest
from playwright.sync_api import expect

import spanlock
from support.bundles import bytes_of, with_manifest, with_rows
from support.pages import page
from support.provider import Provider, Reply, captured, user
from support.spans import Trace, chat, recorded, text

SELECTED = '[role="treeitem"][aria-selected="true"]'


def variant(name="base"):
    return spanlock.load(recorded("pydantic_ai_native", name))


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def words(tab, selector):
    return " ".join(" ".join(tab.locator(selector).all_inner_texts()).split())


def marks(tab, where):
    return tab.locator(f"{where} mark").all_text_contents()


@pytest.mark.parametrize(
    ("name", "step", "field", "marked"),
    [
        ("prompt_edit", 0, "prompt", ["careful", "concise"]),
        ("model_upgrade", 0, "name", ["finance-1", "finance-2"]),
        ("args_change", 3, "args", ["revenue_2023", "revenue"]),
        ("answer_change", 5, "output", ["25", "26"]),
    ],
)
def test_two_runs_open_on_the_first_divergence_with_the_word_marked(
    shown, name, step, field, marked
):
    tab = shown(variant(), variant(name))
    assert words(tab, "#headline") == f"The recordings diverge at step {step}"
    assert words(tab, SELECTED).startswith(f"{step} ")
    assert marks(tab, ".difference") == marks(tab, f'[data-field="{field}"]') == marked
    left, right = (mark.bounding_box() for mark in tab.locator(".difference mark").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    expect(tab.locator("mark").last).to_be_in_viewport()
    expect(tab.get_by_text(re.compile("A picture of a recording.*no new result"))).to_be_visible()


def test_the_marked_word_is_the_one_that_differs_however_far_in(shown):
    def run(word, gap):
        note = "🙂 no " * 2000 + f"so {word} way" + " no" * 50
        return chat([[("save", {"a": "no", "note": note}, "ok")]], answer=f"All{gap}done.")

    tab = shown(run("no", " "), run("any", "  "))
    mark = tab.locator('[data-field="args"] [data-side="0"] mark')
    assert mark.evaluate("mark => mark.previousSibling.data").endswith("🙂 no so ")
    (args := tab.locator('[data-field="args"] [data-side="0"]')).locator(".fold").click()
    assert '"' + "🙂 no " * 2000 + "so no way" in args.text_content()
    tab = shown(*(chat([[("list", {}, [*range(900), odd, *range(99)])]]) for odd in ("a", "b")))
    assert marks(tab, '[data-field="result"]') == ["a", "b"]
    assert (
        words(tab, '[data-field="result"] [data-side="0"] .fold') == "860 more items 99 more items"
    )
    tab = shown(run("no", " "), run("no", " \n"))
    assert marks(tab, '[data-field="output"]') == [" ", " \n"]
    signs = tab.locator('[data-field="output"] mark').all()
    assert [mark.get_attribute("data-signs") for mark in signs] == ["·", "·↵"]


def test_a_step_that_one_run_lacks_has_a_row_of_its_own(shown):
    for runs, flag, side in (
        ((variant(), variant("extra_call")), "extra", 0),
        ((variant("extra_call"), variant()), "missing", 1),
    ):
        tab = shown(*runs)
        assert re.search(f"query_db.*tax_2023 {flag}", words(tab, SELECTED))
        assert "No such step" in words(tab, f'.head [data-side="{side}"]')


def test_an_answer_that_a_test_gave_differs_in_the_last_row(shown):
    old, new = chat(), chat()
    old.answer, new.answer = {"ships": True}, {"ships": False}
    tab = shown(old, new)
    assert words(tab, SELECTED) == "The answer differs"
    assert marks(tab, '[data-field="answer"]') == ["true", "false"]


def test_values_are_shown_exactly_and_long_ones_unfold(shown):
    args = {"id": 2**63 + 1, "none": None, "text": "1", "empty": [], "__proto__": 0}
    tab = shown(chat([[("save", args, "x" * 5000 + " end")]]))
    press(tab, "ArrowDown")
    assert tab.locator('[data-field="args"] .entry').all_text_contents() == [
        "__proto__: 0",
        "empty: []",
        "id: 9223372036854775809",
        "none: null",
        'text: "1"',
    ]
    assert "end" not in words(tab, '[data-field="result"]')
    tab.get_by_role("button", name="more characters").click()
    assert tab.locator('[data-field="result"] .prose').text_content() == "x" * 5000 + " end"


def test_redacted_content_and_gaps_say_what_they_are(shown, bundled):
    tab = shown(bundled(variant()), variant("result_change"))
    assert words(tab, ".difference").count("Redacted: fingerprint only") == 2
    assert words(tab, '[data-field="result"]').count("Redacted: fingerprint only") == 2

    tab = shown(bundled(variant(), "redacted"))
    assert tab.locator(".part").count() == tab.locator(".part:has-text('Redacted')").count() > 3
    assert "redacted" in words(tab, ".branch")

    tab = shown(variant(), variant("no_content"))
    assert "some of the run was not captured" in words(tab, "#headline")
    assert "did not record the prompt at steps 0, 2, 5" in words(tab, "#detail")
    assert words(tab, "#subline").startswith("pydantic-ai did not record the prompt, and 3 more")
    assert "not compared" not in words(tab, "#subline")
    press(tab, "j", "j")
    assert words(tab, SELECTED).endswith("gap")
    assert "Not captured" in words(tab, '[data-field="output"] [data-side="1"]')
    assert "include_content=True" in words(tab, '[data-field="gaps"]')
    assert "did not record the prompt" in words(shown(variant("no_content")), "#subline")


def test_the_keyboard_reaches_everything(shown):
    tab = shown(variant(), variant("prompt_edit"))
    for key, row in [
        ("n", "2 finance-1"),
        ("n", "5 finance-1"),
        ("p", "2 finance-1"),
        ("ArrowDown", "3 query_db"),
        ("k", "2 finance-1"),
        ("End", "The answer"),
        ("n", "0 finance-1"),
        ("ArrowLeft", "finance"),
    ]:
        press(tab, key)
        assert words(tab, SELECTED).startswith(row)
    assert tab.get_attribute("#tree", "aria-activedescendant") == tab.get_attribute(SELECTED, "id")
    press(tab, "ArrowLeft")
    assert tab.get_by_role("treeitem").count() == 4
    press(tab, "n", "n")
    assert tab.get_by_role("treeitem").count() == 10

    assert "What was" not in words(tab, "#detail")
    tab.get_by_role("button", name="earlier message").first.press("Space")
    assert "What was" in words(tab, "#detail")
    press(tab, "?")
    expect(tab.get_by_role("dialog")).to_contain_text("Play or pause")
    press(tab, "Escape")
    expect(tab.get_by_role("dialog")).to_be_hidden()


def timed():
    trace = Trace()
    for name, at in (("first", (0, 4000)), ("beside", (2000, 6000)), ("last", (7000, 10_000))):
        trace.tool(name, at=at)
    return trace.run()


def test_play_pause_and_scrub(shown):
    tab = shown(timed(), context={})
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    tab.get_by_label("Speed").select_option("1")
    tab.locator("#tree").press("Space")
    tab.clock.run_for(3000)
    tab.get_by_role("button", name="Pause").click()
    tab.clock.run_for(5000)
    assert "beside" in words(tab, SELECTED)
    assert float(words(tab, ".clock").removesuffix(" s")) == pytest.approx(3, abs=0.1)

    tab.get_by_role("slider").fill("2")
    assert "last" in words(tab, SELECTED) and words(tab, ".clock") == "7 s"
    tab.get_by_role("button", name="Play").click()
    tab.clock.run_for(3100)
    expect(tab.get_by_role("button", name="Play")).to_be_visible()
    assert words(tab, ".clock") == "10 s"


def test_steps_that_overlapped_lie_one_above_the_other(shown):
    tab = shown(timed())
    box = tab.locator("canvas").bounding_box()

    def at(share, lane):
        return box["x"] + share * box["width"], box["y"] + 26 + 21 * lane

    for share, lane, name in ((0.3, 1, "beside"), (0.3, 0, "first"), (0.8, 0, "last")):
        tab.mouse.click(*at(share, lane))
        assert name in words(tab, SELECTED)
    tab.mouse.down()
    tab.mouse.move(*at(0.5, 0))
    tab.mouse.up()
    assert "beside" in words(tab, SELECTED) and words(tab, ".clock") == "2 s"


def test_light_and_dark_follow_the_system_until_one_is_chosen_for_every_page(shown):
    def looks(tab):
        colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        drawing = tab.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        return int(re.search(r"\d+", colour)[0]), drawing

    tab = shown(html=(html := page(timed())))
    light = looks(tab)
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("html")).to_have_attribute("data-theme", "dark")
    dark = looks(tab)
    assert light[0] > 200 > 50 > dark[0] and light[1] != dark[1]
    press(tab, "t")
    assert looks(tab) == light
    assert looks(shown(html=html))[0] == light[0]
    tab.evaluate("localStorage.clear()")
    tab.emulate_media(color_scheme="light")


def test_a_page_works_in_a_sandboxed_frame(shown):
    inner = escape(page(chat([[("save", {"n": 1}, "Saved.")]])))
    tab = shown(
        html=f'<iframe sandbox="allow-scripts" width=1200 height=600 srcdoc="{inner}"></iframe>'
    )
    frame = tab.frame_locator("iframe")
    frame.get_by_role("treeitem", name="save").click()
    press(tab, "t")
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    frame.get_by_role("button", name="Copy").last.click()
    expect(frame.get_by_role("button", name="Copied")).to_be_visible()
    tab.faults[:] = [fault for fault in tab.faults if "Clipboard API" not in fault]
    assert pasted(shown(html=long_page())) == "Saved."


def test_a_narrow_window_stacks_the_runs_and_never_scrolls_sideways(shown):
    runs = (chat(question=f"{'long' * 200} {word}") for word in ("old", "new"))
    tab = shown(*runs, context={"viewport": {"width": 360, "height": 700}})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert tab.locator("#detail").evaluate("pane => pane.scrollWidth === pane.clientWidth")
    above, below = (each.bounding_box() for each in tab.locator(".excerpt").all())
    assert above["x"] == below["x"] and above["y"] < below["y"]


@pytest.mark.long
def test_five_thousand_steps_need_few_elements(shown):
    def run(odd_one):
        trace = Trace()
        for number in range(5000):
            trace.tool("look", {"page": "odd" if number == odd_one else number})
        return trace.run()

    tab = shown(run(None), run(4321))
    assert words(tab, SELECTED).startswith("4321 look")
    assert marks(tab, '[data-field="args"]') == ["4321", "odd"]
    expect(tab.locator(SELECTED)).to_be_in_viewport()
    box = tab.locator("#scrubber").bounding_box()
    for off in (
        -200,
        1,
    ):  # A pixel is five steps here, and a drag must not pass the one that differs.
        tab.mouse.click(box["x"] + 8 + (box["width"] - 16) * 4321 / 4999 + off, box["y"] + 10)
        assert words(tab, SELECTED).startswith("4321 look") == (off == 1)
    press(tab, "End", "ArrowUp")
    assert words(tab, SELECTED).startswith("4999 look")
    tab.locator("#tree").evaluate("tree => tree.scrollTop = 0")
    expect(tab.get_by_role("treeitem", name="The recording")).to_be_in_viewport()
    assert tab.locator("*").count() < 600


def test_a_long_prompt_shows_what_is_new_and_what_differs(shown):
    calls = [[("look", {"page": turn}, f"Page {turn}")] for turn in range(30)]
    tab = shown(chat(calls), chat(calls, system="Be curt."))
    press(tab, "End", "p")
    prompt = tab.locator('[data-field="prompt"] [data-side="1"]')
    assert prompt.locator("h4").all_text_contents() == ["system", "assistant", "tool"]
    assert prompt.locator("mark").all_text_contents() == ["curt"]
    for left in (59, 39, 19):
        prompt.get_by_role("button", name=f"{left} earlier messages").click()
    assert re.findall(r"Page (\d+)", prompt.inner_text()) == [str(turn) for turn in range(30)]


def markup(field):
    return f"</script><!--<script>\"'><img src=x onerror=alert(1)><i id={field}>&amp;$data"


def marked_up_bundle(folder, word):
    trace = Trace(instrumentor=markup("instrumentor"), resource={"service.name": markup("service")})
    agent = trace.agent(markup("agent"), at=(0, 100))
    args = {markup("key"): [markup("value") + word]}
    call = {"type": "tool_call", "id": "1", "name": markup("tool"), "arguments": args}
    thought = {"type": "reasoning", "content": markup("reasoning")}
    details = {
        "gen_ai.request.model": markup("model"),
        "gen_ai.response.finish_reasons": [markup("finish")],
        "gen_ai.request.stop_sequences": [markup("params")],
        "gen_ai.tool.definitions": json.dumps([{"name": "t", "description": markup("definition")}]),
    }
    prompt = [text(markup("role"), markup("prompt") + word) | {"name": markup("speaker")}]
    trace.model(prompt, {"role": "assistant", "parts": [thought, call]}, details, parent=agent)
    trace.tool(markup("tool"), args, markup("result"), "1", parent=agent).attributes[
        "error.type"
    ] = markup("error")
    trace.model("Well?", markup("output"), parent=agent)

    run = trace.run()
    run.answer = markup("answer")

    def with_a_new_type_of_part(rows):
        data = json.loads(rows[0]["data"])
        data["output"][0]["parts"][0]["type"] = markup("type")
        rows[0]["data"] = json.dumps(data)

    data = with_manifest(
        with_rows(bytes_of(run), with_a_new_type_of_part),
        run_id=markup("run"),
        test=markup("test"),
        git_commit=markup("commit"),
        target_version=markup("version"),
        scope={"device": "cpu", "build": markup("scope")},
        gaps=[{"field": "result", "reason": markup("reason"), "fix": markup("fix"), "step": 1}],
    )
    (path := folder / (markup("file").replace("/", "") + word)).write_bytes(data)
    return path


@pytest.mark.skipif(sys.platform == "win32", reason="A file's name cannot hold markup there")
def test_markup_in_every_field_stays_text(shown, tmp_path):
    runs = [marked_up_bundle(tmp_path, word) for word in (" old", " new")]
    # Without its policy, so that the page is seen to be safe by itself.
    tab = shown(*runs, mask=markup("mask"), ignore=markup("ignore"), context={"bypass_csp": True})
    seen = tab.title()
    tab.get_by_label("Search").fill("<img src=x")
    assert words(tab, ".hit.current >> nth=0") == "<img src=x"
    press(tab, "Escape", "Home")
    for _ in range(tab.get_by_role("treeitem").count()):
        assert tab.locator("img, i, a").count() == 0 and tab.locator("script").count() == 2
        seen += "".join(tab.locator("header, main").all_text_contents())
        press(tab, "j")
    fields = """instrumentor service agent key value tool reasoning model params definition role
        prompt speaker result output answer error finish type run test commit version scope reason
        fix mask ignore"""
    assert [field for field in fields.split() if markup(field) not in seen] == []
    assert runs[0].name in tab.title()


def test_the_policy_forbids_fetching_markup_and_other_scripts(shown):
    tab = shown(chat(), context={})
    attempts = """async () => {
        const works = async (attempt) => { try { await attempt(); return true } catch { return false } };
        return [
            await works(() => fetch("data:,text")),
            await works(() => { document.body.innerHTML = "<b>markup</b>" }),
            await works(() => import("data:text/javascript,1")),
        ];
    }"""
    assert tab.evaluate(attempts) == [False, False, False]
    assert any("Content Security Policy" in fault for fault in tab.faults)
    tab.close()
    tab.faults.clear()


def order(task):
    note = "Handle with care. " * 300 + f"Parcel {task} is\nfragile"
    return {"id": 2**63 + task, "items": [f"item {number}" for number in range(60)], "note": note}


def support_run(is_changed):
    """Tasks of six steps, in which the models take seconds and the tools microseconds."""
    trace, now = Trace(seed=0), 0
    for task in range(50):
        is_odd = is_changed and task == 17
        refund = {"amount": 90, "why": "came late and wet"} if is_odd else REFUND
        turns = [
            [("get_order", {"task": task}, order(task)), ("get_policy", {}, "Refund it.")],
            [("refund", refund, f"Receipt {2 if is_odd else 1}")]
            + [("mail", {}, "SentRequest")] * is_odd,
        ]
        history = [text("system", "Be fair."), text("user", f"Task {task}")]
        for calls in turns:
            ids = [trace.id() for _ in calls]
            parts = [
                {"type": "tool_call", "id": key, "name": name, "arguments": args}
                for key, (name, args, _) in zip(ids, calls, strict=True)
            ]
            trace.model(
                history, reply := {"role": "assistant", "parts": parts}, at=(now, now + 2000)
            )
            history, now = [*history, reply], now + 2001
            for key, (name, args, result) in zip(ids, calls, strict=True):
                took = {(22, "get_order"): 45_000, (3, "refund"): 9000}.get((task, name), 0.2)
                span = trace.tool(name, args, result, key, at=(now, now + took))
                if name == "get_policy" and task in (9, 25):
                    span.attributes["error.type"] = "KeyError"
                response = {"type": "tool_call_response", "id": key, "response": result}
                history, now = [*history, {"role": "tool", "parts": [response]}], now + took + 0.1
        is_reworded = is_changed and task == 49
        history += [text("user", "Well?" if is_reworded else "And?")]
        trace.model(history, "Paid." if is_reworded else "Done.", at=(now, now + 2000))
        now += 2001
    return trace.run()


REFUND = {"amount": 40, "why": "came broken and dry"}
long_runs = cache(lambda: (support_run(False), support_run(True)))


@cache
def long_page():
    """300 steps. 106 has other arguments, an extra step follows it, and 299 answers otherwise."""
    return page(*long_runs())


@pytest.fixture
def long(shown):
    return shown(html=long_page())


def selected(tab):
    return words(tab, f"{SELECTED} :is(.number, .name b)")


def test_search_finds_what_is_folded_away_and_steps_through_the_hits(long):
    press(long, "Home", "/")
    long.keyboard.insert_text("PARCEL 31 is fragile")
    for key, at, row in [
        ("Enter", 1, "187 get_order"),
        ("Enter", 2, "189 m"),
        ("Escape", 1, "187 get_order"),
    ]:
        assert (words(long, "#hits"), selected(long)) == (f"{at} of 2", row)
        expect(long.locator(".hit.current").first).to_have_text("Parcel 31 is\nfragile")
        expect(long.locator(".hit.current").first).to_be_in_viewport()
        press(long, key)
    press(long, "F")
    assert selected(long) == "189 m"

    for query, hits, field in [
        ("item 59", "of 100", "result"),
        ("Be fair", "of 1", "prompt"),
        ("late and", "of 3", "output"),
        ("temperature", "of 1", "params"),
        ("KeyError", "of 2", "error"),
    ]:
        press(long, "Escape", "Home", "Control+f")
        long.keyboard.insert_text(query)
        assert words(long, "#hits") == f"1 {hits}"
        expect(long.locator(f'[data-field="{field}"] .hit.current').first).to_be_in_viewport()
    long.get_by_label("Search").fill("(.*")
    assert words(long, "#hits") == "None" and long.locator(".hit").count() == 0


WATCH = """() => {
    const tree = document.getElementById("tree");
    window.seen = [];
    const note = () => {
        const number = tree.querySelector("[aria-selected=true] .number").textContent;
        if (seen.at(-1) !== number) seen.push(number);
    };
    new MutationObserver(note).observe(tree, { attributes: true });
}"""


def test_play_the_scrubber_and_the_timeline_reach_each_short_step(shown):
    tab = shown(html=long_page(), context={})
    around = [*map(str, range(101, 107)), "+", "107", "108"]
    tab.get_by_role("slider").fill("100")
    tab.evaluate(WATCH)
    press(tab, *["ArrowRight"] * len(around))
    assert tab.evaluate("seen.splice(0)") == around

    box = tab.locator("canvas").last.bounding_box()
    for x in range(-70, 40, 6):
        tab.mouse.click(box["x"] + box["width"] / 2 + x, box["y"] + 26)
    assert "104 105 106 + 107" in " ".join(tab.evaluate("seen"))

    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    tab.get_by_role("slider").fill("101")
    tab.get_by_label("Speed").select_option("100")
    tab.evaluate("seen.length = 0")
    tab.get_by_role("button", name="Play").click()
    tab.clock.run_for(1000)
    assert selected(tab) == "106 refund"  # A difference stays long enough to be seen.
    tab.clock.run_for(2400)
    assert tab.evaluate("seen")[: len(around) - 1] == around[1:]


def pasted(tab):
    tab.evaluate("document.body.append(document.createElement('textarea'))")
    (area := tab.locator("textarea")).evaluate(
        "area => { area.addEventListener('keydown', (event) => event.stopPropagation()); area.focus() }"
    )
    press(tab, "Control+v")
    return area.evaluate("area => { area.remove(); return area.value }")


def test_copying_gives_the_whole_value(shown):
    prose = "  A long\tline, 🙂 and so on.\n" * 400
    tab = shown(chat([[("look", order(1), prose)]]))
    press(tab, "j")
    args, result = (tab.locator(f'[data-field="{name}"] .value') for name in ("args", "result"))
    for view, read, value in ((args, json.loads, order(1)), (result, str, prose)):
        view.get_by_role("button", name="Copy").click()
        expect(view.get_by_role("button", name="Copied")).to_be_visible()
        assert read(pasted(tab)) == value
    for view, read, value in ((args, json.loads, order(1)), (result, str, prose)):
        view.select_text()
        press(tab, "Control+c")
        assert read(pasted(tab)) == value

    tab.locator("#detail").select_text()
    press(tab, "Control+c")
    both = pasted(tab)
    assert prose.strip() in both and '"item 59"' in both and "more character" not in both


def test_every_change_is_marked_counted_and_placed(long):
    assert marks(long, '[data-field="args"]') == ["40", "broken", "dry", "90", "late", "wet"]
    assert marks(long, '[data-field="result"]') == ["1", "2"]
    total = 1 + sum(spanlock.compare(*long_runs()).to_dict()["also_changed"].values())
    for at, row in enumerate(["106 refund", "+ mail", "107 m", "299 m", "299 m"], 1):
        assert (words(long, "#count"), selected(long)) == (f"{at} of {total} differences", row)
        if row == "+ mail":
            assert "an extra step after step 106 (107 in this run)" in words(long, ".head")
        press(long, "n")
    assert at == total
    press(long, "End")
    assert words(long, SELECTED) == "The answer differs"
    assert marks(long, '[data-field="answer"]') == ["Done", "Paid"]


def test_what_is_masked_ignored_or_not_compared_is_not_marked(shown):
    def run(day, word):
        args = {
            "id": word,
            "note": f"{word} on 2026-01-{day} for {word}",
            "tags": [word, "a"][day % 2 :],
        }
        return chat([[("save", args, word)]], system=f"Today is 2026-01-{day}.")

    runs = run(11, "one"), run(12, "two")
    tab = shown(*runs, mask="date", ignore="save.args.id")
    assert selected(tab) == "1 save"
    assert marks(tab, '[data-field="args"]') == ["one", "one", "two", "two", "two"]
    assert marks(tab, '[data-field="result"]') == ["one", "two"]
    tab = shown(*runs, mode="semantic")
    assert "11" in marks(tab, '[data-field="args"]') and marks(tab, '[data-field="result"]') == []


def test_the_words_that_are_left_unmarked_are_the_same_in_both_runs(shown):
    dice, traces = random.Random(0), (Trace(), Trace())
    for _ in range(40):
        old = dice.choices("abcd", k=dice.randrange(1, 30))
        new = [
            word for kept in old for word in dice.choices([[kept], [], [kept, "x"]], [6, 1, 1])[0]
        ]
        for trace, said in zip(traces, (old, [*new, "y"]), strict=True):
            trace.tool("say", {}, " ".join(said))
    unmarked = """() => Array.from({ length: 40 }, () => {
        const leaves = [...document.querySelectorAll("[data-field=result] .leaf")];
        const sides = leaves.map((leaf) => [...leaf.childNodes].map((node) => node.data ?? " ").join(""));
        document.getElementById("next").click();
        return sides;
    })"""
    found = shown(*(trace.run() for trace in traces)).evaluate(unmarked)
    assert [old.split() for old, _ in found] == [new.split() for _, new in found]
    kept = sum(len(old.split()) for old, _ in found)
    assert kept > 0.8 * sum(len(step.result.split()) for step in traces[0].run().steps)


def test_the_slowest_step_a_failed_one_and_a_tools_model_call_are_one_press_away(long):
    long.get_by_role("button", name="Slowest: 45 s").click()
    assert selected(long) == "133 get_order"
    long.get_by_role("button", name="asked for at step 132").first.click()
    long.get_by_role("button", name="step 134").first.click()
    assert selected(long) == "134 get_policy"
    long.get_by_role("button", name="2 failed").click()
    assert selected(long) == "152 get_policy"
    for key, row in [
        ("e", "56 get_policy"),
        ("a", "54 m"),
        ("s", "133 get_order"),
        ("s", "22 refund"),
    ]:
        press(long, key)
        assert selected(long) == row


def test_keys_work_wherever_the_focus_is(long):
    for at, control in enumerate(["#detail", "#zoom-in", "#scrubber", "#speed", "#next-hit"]):
        long.locator(control).focus()
        press(long, "ArrowUp")
        assert selected(long).split()[0] == str(105 - at)
    long.get_by_label("Next difference").click()
    press(long, "Space")
    expect(long.get_by_role("button", name="Pause")).to_be_visible()


def test_a_small_window_is_left_to_the_step(long):
    assert long.viewport_size == {"width": 1280, "height": 620}
    assert long.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [1280, 620]
    assert long.locator("#detail").bounding_box()["height"] > 400
    expect(long.locator('[data-field="result"]')).to_be_in_viewport(ratio=1)


def test_a_page_of_effects_leads_with_what_was_done(shown):
    def run(*calls):
        return chat([[(name, args, "ok")] for name, args in calls])

    old = run(("get", {"q": 1}), ("note", {}), ("cancel", {"id": 7}), ("refund", REFUND))
    new = run(
        ("refund", {"amount": 90, "why": "came wet"}), ("mail", {}), ("get", {}), ("note", {})
    )
    tab = shown(old, new, mode="effects", read_only="g*")
    assert words(tab, "#headline").endswith("1 missing effect, 1 extra effect, 1 changed effect")
    assert selected(tab) == "What was done" and "get" not in words(tab, "#detail")
    assert marks(tab, '[data-effect="changed"]') == ["40", "broken and dry", "90", "wet"]
    for effect, row in (("missing", "5 cancel"), ("extra", "+ mail"), ("changed", "7 refund")):
        tab.locator(f'[data-effect="{effect}"] .link').click()
        assert selected(tab) == row and words(tab, SELECTED).endswith(effect)
        tab.get_by_role("button", name="Effects differ").click()
    tab.locator(".equal .link").click()
    assert selected(tab) == "3 note" and "No such step" not in words(tab, ".head")

    tab = shown(old, new, mode="effects", read_only="[gcmr]*")
    assert words(tab, "#headline") == "The two recordings match in their 1 effect"
    assert "1 extra effect, 1 changed effect" in words(shown(html=long_page()), "#subline")


@pytest.fixture
def server():
    yield (running := Provider())
    running.stop()


def test_reasoning_citations_and_the_providers_tools_are_shown(shown, server):
    unsafe = [
        "javascript:alert(1)",
        "https://bank.example@evil.example/",
        "https://b\u0430nk.example/",
        "//x",
    ]
    cited = [
        {
            "type": "web_search_result_location",
            "url": url,
            "title": markup("title"),
            "cited_text": "Sun",
        }
        for url in ["https://sky.example/oslo?day=1", *unsafe]
    ]
    content = [
        {"type": "thinking", "thinking": "I should look.", "signature": "s"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "Oslo"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"title": "Forecast"}]},
        {"type": "text", "text": "It is [sunny](https://text.example).", "citations": cited},
    ]
    server.gives(
        {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}
    )
    request = {"model": "m", "max_tokens": 9, "messages": user("See https://prompt.example")}
    tab = shown(captured(lambda: httpx.post(f"{server.url}/v1/messages", json=request))[0])
    assert words(tab, '[data-type="reasoning"]') == "reasoning I should look."
    assert tab.locator(".citations b").all_text_contents() == [markup("title")] * 5
    assert tab.locator(".citations code").count() == len(unsafe)
    (link,) = tab.locator("a").all()
    assert link.get_attribute("href") == link.inner_text() == "https://sky.example/oslo?day=1"
    assert "noreferrer" in link.get_attribute("rel")
    tab.locator('[data-type="hosted_call"] .link').click()
    assert "run by the provider" in words(tab, ".head") and "Forecast" in words(tab, "#detail")


def test_an_exchange_is_shown_and_marked_at_the_step_that_made_it(shown, server):
    server.script = lambda request: Reply({"sky": "none"}, 404) if "Rome" in request.path else {}

    def run(*cities):
        @spanlock.tool
        def weather():
            for city in cities:
                client.get("/weather", params={"city": city})

        def work():
            client.post("/session", json={"cities": len(cities)})
            weather()

        with httpx.Client(base_url=server.url) as client:
            return captured(work, network=True)[0]

    tab = shown(run("Oslo"), run("Rome", "Pisa"))
    assert words(tab, SELECTED) == "Requests outside steps differs"
    assert marks(tab, '[data-field="exchanges"]') == ["1", "2"]
    press(tab, "k")
    assert words(tab, SELECTED) == "0 weather 2 HTTP differs"
    assert tab.locator(".difference").count() == 2
    assert "GET http://localhost/weather?city=Rome 404" in words(tab, ".exchange h4")
    assert {"Oslo", "Rome", "200", "404", "Pisa"} <= {*marks(tab, '[data-field="exchanges"]')}
