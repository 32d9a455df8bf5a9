"""The dashboard, in a real browser. What it draws is read back and compared with the job's outputs."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, eventually
from systems import SMALL

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

# Without the system's, Playwright takes the one that it installed.
CHROMIUM = shutil.which("chromium-headless-shell")

PATIENCE_MS = 30_000
# The page's pauses between polls pass eight times as fast.
HASTE = "{ const wait = setTimeout; window.setTimeout = (act, ms) => wait(act, ms / 8); }"
GROWING = {"kind": "reaction_diffusion", "equations": {"u": "x + 2*y"}, "shape": [6, 8], "dt": 1, "t_end": 4}
UNENDING = GROWING | {"t_end": 1e12}


class Tab:
    """A page that notes its requests, and all that it complains of."""

    def __init__(self, page):
        self.page = page
        self.urls, self.complaints, self.expected_failures = [], [], []
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        # The browser reports a breach of the content security policy here too.
        page.on("console", lambda message: self.complaints.append(message.text))

    def open(self, daemon, fragment="", prefix=""):
        self.base = f"{daemon.url}{prefix}/"
        self.page.goto(self.base + fragment)
        return self.page

    def show(self, daemon, job):
        self.open(daemon, f"#job/{job['id']}")
        self.await_figures()
        return self.page

    def await_figures(self):
        self.page.wait_for_selector(".figures[aria-busy=false]", state="attached")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)


@pytest.fixture(scope="module")
def context():
    expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        try:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])
        except playwright.Error as error:
            if "Executable doesn't exist" in error.message:
                pytest.skip("Chromium is absent")
            raise
        shared = browser.new_context(viewport={"width": 1300, "height": 800})
        shared.set_default_timeout(PATIENCE_MS)
        shared.add_init_script(HASTE)
        yield shared
        browser.close()


@pytest.fixture
def tab(context, start):
    """It asks for `start` so as to close before the test's daemons stop, which it would complain of."""
    opened = Tab(context.new_page())
    yield opened
    opened.page.close()
    expected = [f"Failed to load resource: .*{failure}" for failure in opened.expected_failures]
    assert [text for text in opened.complaints if not any(re.match(known, text) for known in expected)] == []
    assert [url for url in opened.urls if not url.startswith((opened.base, "blob:"))] == []


def array(daemon, job, name):
    return np.load(io.BytesIO(daemon.output(job, f"{name}.npy")))


def pixels_of(png):
    return np.array(Image.open(io.BytesIO(png)).convert("RGBA"))


def drawn_pixels(figure):
    return pixels_of(base64.b64decode(figure.locator("canvas").evaluate("c => c.toDataURL()").split(",")[1]))


def assert_pictured(figure, daemon, job, path):
    assert np.array_equal(drawn_pixels(figure), pixels_of(daemon.output(job, path)))


def assert_plotted(figure, x, y, curve=0, log=False):
    """Reads the curve off the plot's own ticks, as a person would."""
    plot = figure.locator("svg").evaluate(
        """svg => {
            const ticks = (axis, offset) => [...svg.querySelectorAll(`.${axis}-tick`)].map(
                tick => [Number(tick.textContent), tick.transform.baseVal[0].matrix[offset]]);
            return {x: ticks("x", "e"), y: ticks("y", "f"),
                    paths: [...svg.querySelectorAll("path")].map(path => path.getAttribute("d"))};
        }"""
    )
    points = np.array(re.findall(r"[ML]([-\d.]+),([-\d.]+)", plot["paths"][curve]), float).T
    for axis, values, drawn in zip("xy", (x, y), points, strict=True):
        scale = np.log10 if log and axis == "y" else np.asarray
        labels, positions = np.array(plot[axis]).T
        wanted = np.polyval(np.polyfit(scale(labels), positions, 1), scale(values))
        np.testing.assert_allclose(drawn, wanted, atol=0.06)  # paths are rounded to a tenth of a pixel


def check_linear(tab, daemon, job):
    history = array(daemon, job, "residual_history")
    assert_plotted(tab.card("Convergence"), range(len(history)), history, log=True)


def check_mesh(tab, daemon, job):
    drawn = drawn_pixels(tab.card("Values on the mesh"))
    served = pixels_of(daemon.output(job, f"values.png?size={len(drawn)}"))
    outside = (served[..., :3] == 128).all(axis=-1)
    assert 0.1 < outside.mean() < 0.5
    assert np.array_equal(drawn[~outside], served[~outside])
    assert not drawn[outside, 3].any()
    check_linear(tab, daemon, job)


def check_reduce(tab, daemon, job):
    assert_plotted(tab.card("Extremes and means"), range(12), np.mean(job["request"]["array"], axis=0), 1)


def check_reaction_diffusion(tab, daemon, job):
    frames = array(daemon, job, "u-snapshots")
    assert_pictured(tab.card("Fields"), daemon, job, f"u.png?vmin={frames.min()}&vmax={frames.max()}")
    times, means = array(daemon, job, "snapshot-times"), array(daemon, job, "v-means")
    assert_plotted(tab.card("Means over the grid"), times, means, 1)


def check_vegetation(tab, daemon, job):
    assert np.array_equal(drawn_pixels(tab.card("Commonest species"))[..., :3], array(daemon, job, "picture"))
    times, means = array(daemon, job, "snapshot-times"), array(daemon, job, "biomass-means")
    assert_plotted(tab.card("Mean biomass of each species"), times, means[:, 2], 2)


def check_eliashberg(tab, daemon, job):
    result = job["result"]
    assert_plotted(tab.card("Gap against temperature"), result["temperature_k"], result["delta0_mev"])
    omega, delta = array(daemon, job, "omega")[3], array(daemon, job, "delta")[3]
    assert_plotted(tab.card("Gap on the Matsubara axis"), omega[omega > 0], delta[omega > 0], 3)


CHECKS = {
    "linear": check_linear,
    "mesh": check_mesh,
    "reduce": check_reduce,
    "reaction_diffusion": check_reaction_diffusion,
    "vegetation": check_vegetation,
    "eliashberg": check_eliashberg,
}


@pytest.mark.parametrize("kind", CHECKS)
def test_one_click_runs_an_example(tab, daemon, kind):
    def shorten(route):
        """A part of a simulation gives the same figures sooner."""
        request = route.request.post_data_json
        if "t_end" in request:
            request["t_end"] /= 5
        route.continue_(post_data=json.dumps(request))

    page = tab.open(daemon)
    page.route("**/v1/jobs", shorten, times=1)
    page.get_by_label(f"Run the example of {kind}").click()
    page.wait_for_selector("main .badge.succeeded")
    tab.await_figures()
    job = daemon.job({"id": page.url.rpartition("/")[2]})
    assert job["kind"] == kind
    assert json.loads(tab.card("Request").locator("pre").text_content()) == job["request"]
    assert tab.card("Timing").locator("dt").count() == len(job["timing"])
    assert page.get_by_role("alert").count() == 0
    CHECKS[kind](tab, daemon, job)


def test_files_are_open_and_strict_and_name_no_kind(daemon):
    kinds = [kind["name"] for kind in daemon.json("GET", "/v1/kinds")["kinds"]]
    assert set(kinds) == set(CHECKS)
    for path in (ROOT / "api" / "web").iterdir():
        reply = daemon.call("GET", f"/web/{path.name}", headers={"Via": "proxy"})
        assert reply.content == path.read_bytes()
        policy = reply.headers["Content-Security-Policy"]
        assert re.fullmatch(r"default-src 'none'(; [a-z-]+ '(self|none|script)')+", policy)
        assert "frame-ancestors 'none'" in policy
        # A type of view is called mesh too.
        assert not [kind for kind in kinds if kind != "mesh" and f'"{kind}"' in reply.text]
    assert daemon.call("GET", "/web/none.js").status_code == 404


def test_a_3d_grid_has_slices_and_one_scale_for_all_times(tab, daemon):
    job = daemon.run(**GROWING | {"shape": [5, 6, 8], "equations": {"u": "x + 2*y + z"}}, snapshots=[1, 2, 3])
    page = tab.show(daemon, job)
    fields = tab.card("Fields")
    expect(fields.locator("output")).to_have_text(["z 2", "last state"])
    page.get_by_label("z", exact=True).press("End")
    page.get_by_role("slider", name="Time").press("Home")
    expect(fields.locator("output")).to_have_text(["z 4", "t = 1"])
    low, high = array(daemon, job, "u-snapshots")[0, 4].min(), array(daemon, job, "u")[4].max()
    assert fields.locator(".scale span").all_text_contents() == [f"{low:g}", f"{high:g}"]
    assert_pictured(fields, daemon, job, f"u-snapshots.png?index=0,4&vmin={low}&vmax={high}")
    page.get_by_label("Play").click()
    expect(fields.locator("output")).to_have_text(["z 4", "last state"])
    assert_pictured(fields, daemon, job, f"u.png?index=4&vmin={low}&vmax={high}")


def test_a_long_1d_grid_is_a_thinned_curve(tab, daemon):
    job = daemon.run(**GROWING | {"shape": [10_000], "equations": {"u": "sin(x/500)"}}, snapshots=2)
    tab.show(daemon, job).get_by_role("slider", name="Time").press("Home")
    fields = tab.card("Fields")
    expect(fields.locator("output")).to_have_text("t = 2")
    cells = np.arange(4000) * 9999 // 3999
    assert_plotted(fields, cells, 2 * np.sin((cells + 0.5) / 500))
    expect(fields).to_contain_text("4000 of 10000 points")


def test_a_running_job_is_live_outlasts_a_restart_and_can_be_cancelled(tab, start):
    daemon = start()
    job = daemon.submit(**UNENDING, name="unending")
    page = tab.open(daemon, f"#job/{job['id']}")
    expect(tab.card("Queue").get_by_role("link")).to_contain_text("unending")
    expect(tab.card("Devices")).to_contain_text("1 of")
    top = tab.card("Fields").locator(".scale .high")
    first = float(eventually(top.text_content))
    eventually(lambda: float(top.text_content()) > first)

    tab.expected_failures = ["net::ERR_"]
    daemon.stop()
    page.wait_for_selector("#offline")
    daemon.command[daemon.command.index("--listen") + 1] = daemon.url.removeprefix("http://")
    daemon.start()
    page.wait_for_selector("#offline", state="hidden")
    page.get_by_role("button", name="Cancel").click()
    page.wait_for_selector("main .badge.cancelled")
    assert daemon.job(job)["status"] == "cancelled"
    expect(tab.card("Queue")).to_contain_text("empty")


def test_a_hidden_tab_asks_nothing_and_then_learns_of_a_deletion(tab, daemon):
    def set_hidden(hidden):
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    job = daemon.run(**SMALL)
    page = tab.show(daemon, job)
    tab.card("Jobs").get_by_role("link").first.wait_for()
    set_hidden(True)
    page.wait_for_timeout(100)  # for what was already on its way
    asked = len(tab.urls)
    daemon.call("DELETE", f"/v1/jobs/{job['id']}")
    page.wait_for_timeout(400)  # longer than the pause between polls
    assert tab.urls[asked:] == []
    tab.expected_failures = ["404"]
    set_hidden(False)
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")


def test_a_failed_job_named_script_is_shown_as_text_on_a_phone(tab, daemon):
    name = "<script>console.error(1)</script><img src=x>"
    job = daemon.run(**SMALL, name=name, max_iterations=1, method="cg")
    tab.page.set_viewport_size({"width": 360, "height": 700})
    page = tab.show(daemon, job)
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(tab.card("Jobs").get_by_role("link").first).to_contain_text(name)
    expect(page.get_by_role("alert")).to_contain_text(job["error"]["detail"])
    history = json.loads(daemon.output(job, "residual_history.json?partial=1"))
    assert_plotted(tab.card("Convergence"), [0, 1], history, log=True)
    assert page.locator("body script, img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_sweep_is_a_wall_in_order_that_loads_what_is_in_sight(tab, start):
    daemon = start()
    daemon.run(**SMALL, name="before")
    request = GROWING | {"equations": {"u": "sin(k*x/100) + y"}, "shape": [8, 8], "parameters": {"k": 0}}
    batch = daemon.run(**request, name="waves", sweep={"parameters.k": list(range(130))})
    page = tab.open(daemon)
    expect(tab.card("Jobs").locator("a b")).to_have_text(["waves", "before"])
    tab.card("Jobs").get_by_role("link").first.click()
    expect(page.locator(".tile b")).to_have_text([f"k = {k}" for k in range(60)])
    expect(page.locator("main")).to_contain_text("A sweep of 130 jobs")
    page.locator(".tile").nth(5).locator("canvas").wait_for()
    assert page.locator(".tile canvas").count() < 30
    page.get_by_role("spinbutton").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator(".tile b")).to_have_text([f"k = {k}" for k in range(120, 130)])
    tile = page.locator(".tile").nth(1)
    tile.locator("canvas").wait_for()
    assert_pictured(tile, daemon, batch["jobs"][121], "u.png")

    tab.expected_failures = ["404"]  # a deleted job's picture may be on its way
    for k in 0, 64, 125:
        daemon.call("DELETE", f"/v1/jobs/{batch['jobs'][k]['id']}")
    expect(page.locator(".tile b")).to_have_text([f"k = {k}" for k in (122, 123, 124, 126, 127, 128, 129)])
    expect(page.locator("main")).to_contain_text("A sweep of 127 jobs")
    for job in batch["jobs"][1:8]:
        daemon.call("DELETE", f"/v1/jobs/{job['id']}")
    expect(page.get_by_role("spinbutton")).to_have_value("2")
    expect(page.locator(".tile b").first).to_have_text("k = 69")
    expect(tab.card("Jobs").locator("a b")).to_have_text(["waves", "before"])
    assert not [url for url in tab.urls if "/batches/" in url and "limit=" not in url]


def test_an_admin_sees_and_cancels_the_sweep_of_another(tab, start):
    daemon = start()
    alice, admin = daemon.user("alice"), daemon.user("root", "--admin")
    batch = alice.submit(**UNENDING, sweep={"seed": [1, 2]})
    job = daemon.user("bob").run(**GROWING)
    token = admin.session.headers["Authorization"].split()[1]
    tab.page.add_init_script(f"sessionStorage.setItem('gpusolve token /', '{token}')")
    page = tab.open(daemon, f"#sweep/{batch['id']}")
    expect(page.locator("#user")).to_have_text("root (admin)")
    expect(tab.card("Queue")).to_contain_text("2 unfinished")
    expect(tab.card("Jobs").get_by_role("link")).to_contain_text(["bob ·", "alice ·"])
    page.get_by_role("button", name="Cancel all").click()
    expect(page.locator("main .badge")).to_have_text(["cancelled"] * 3)
    assert alice.json("GET", f"/v1/batches/{batch['id']}")["status"] == "cancelled"
    tab.card("Jobs").get_by_role("link").first.click()
    tab.await_figures()
    assert_pictured(tab.card("Fields"), admin, job, "u.png")


def test_the_queue_stays_in_sight_of_many_devices_or_none(tab, daemon):
    real = daemon.json("GET", "/v1/devices")["devices"][0]
    devices = [
        real | {"name": f"node-name-{k:03}/1234567/cuda:3", "running": k % 2, "ready": k != 2}
        for k in range(64)
    ]
    tab.page.route("**/v1/devices", lambda route: route.fulfill(json={"devices": devices}))
    page = tab.open(daemon)
    tab.card("Devices").get_by_text("64 devices, 32 busy, 1 with no worker").click()
    expect(tab.card("Devices").get_by_text(devices[0]["name"])).to_be_visible()
    expect(tab.card("Queue")).to_be_in_viewport(ratio=1)
    assert page.locator("aside").evaluate("node => node.scrollWidth <= node.clientWidth")
    devices.clear()
    expect(tab.card("Devices")).to_contain_text("None at present")


def test_signing_in_paging_and_downloading_under_a_path_prefix(tab, start):
    alice = start("--behind-proxy").user("alice")
    token = alice.session.headers["Authorization"].split()[1]
    jobs = [alice.run(**SMALL, name=f"job {k}") for k in range(14)]
    tab.page.route(
        "**/solver/**", lambda route: route.continue_(url=route.request.url.replace("/solver", ""))
    )
    tab.expected_failures = ["401"]
    page = tab.open(alice, prefix="/solver")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Older").click()
    expect(tab.card("Jobs").locator("a b")).to_have_text(["job 1", "job 0"])
    tab.card("Jobs").get_by_role("link").last.press("Enter")
    with page.expect_download() as download:
        page.get_by_label("Download x.npy").click()
    assert download.value.path().read_bytes() == alice.output(jobs[0], "x.npy")
    assert not [url for url in [page.url, *tab.urls] if token in url]
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    assert page.evaluate("sessionStorage.length") == 0
    assert "job 0" not in page.content()


def test_a_large_download_streams_into_the_chosen_file(tab, daemon):
    job = daemon.run(**GROWING | {"shape": [2048, 4096], "t_end": 1}, precision="float32")
    # No script can answer the system's dialog, so it is replaced by a file that counts what it is given.
    tab.page.add_init_script(
        """window.showSaveFilePicker = async () => ({createWritable() {
            let bytes = 0;
            const write = chunk => { bytes += chunk.length; };
            return new WritableStream({write, close() { window.saved = bytes; }});
        }});"""
    )
    page = tab.show(daemon, job)
    assert tab.card("Fields").locator("canvas").evaluate("c => [c.width, c.height]") == [1024, 1024]
    page.get_by_label("Download u.npy").click()
    assert eventually(lambda: page.evaluate("window.saved")) == len(daemon.output(job, "u.npy"))
    daemon.call("DELETE", f"/v1/jobs/{job['id']}")
