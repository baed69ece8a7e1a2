"""A student's few minutes on the page, in a real browser."""

import itertools
import json
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest

import forestep
from forestep.control.profile import Profile
from forestep.control.wearer import Wearer
from forestep.live.udp import UdpSource
from forestep.page.watching import Page
from forestep.simulation.exoskeleton import Exoskeleton

pytest.importorskip("selenium", reason="the browser test needs selenium")

from page.browser import Relay, button, chromium, labelled, missing, point, resize, swipe, tap, touch, until, words
from page.conftest import ODD_NAME
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

pytestmark = pytest.mark.skipif(bool(missing()), reason=f"the browser test needs {', '.join(missing())}")


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture
def driver(browser):
    resize(browser, 1366, 768)
    browser.get_log("browser")
    yield browser
    browser.get("about:blank")


@contextmanager
def walking(controller, samples):
    """A user's loop, which stands still while the event is cleared. Its stamps are counted, so load is no fault."""
    going, done = threading.Event(), threading.Event()

    def loop():
        for row, sample in enumerate(samples):
            if not going.wait() or done.wait(0.01):
                return
            controller.step(sample, row / 100)

    going.set()
    (thread := threading.Thread(target=loop)).start()
    try:
        yield going
    finally:
        done.set()
        going.set()
        thread.join()


def pressed_until(condition, press):
    """A busy machine may make the page lose the loop for a moment, and it then refuses a change."""

    def attempt():
        if not condition():
            with suppress(WebDriverException):
                press()
            time.sleep(0.5)
        return condition()

    until(attempt)


def shows(driver, text, selector="header"):
    until(lambda: text in words(driver, selector))


def agree(driver, question, answer):
    shows(driver, question, ".question")
    until(button(driver, answer).is_enabled)
    button(driver, answer).click()


def type_into(driver, name, text):
    labelled(driver, name).click()
    ActionChains(driver).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).send_keys(text).perform()


def test_watch_stop_arm_tune_save_and_lose_the_loop(driver, new_controller, samples, tmp_path):
    controller = new_controller(wearer={"wearer": ODD_NAME[:60], "modes": {"walk": 0.5}}, modes="all")
    with forestep.watch(controller, folder=tmp_path) as page:
        driver.get(page.link)
        shows(driver, "Connecting")
        with walking(controller, samples) as going:
            shows(driver, "Assisting")
            shows(driver, "left_thigh: ok", ".chips")
            assert "Simulated data" in words(driver, ".chips") and ODD_NAME[:60] in words(driver, ".chips")
            assert ODD_NAME in words(driver, ".settings") and "trust" in words(driver, ".tiles")

            ActionChains(driver).send_keys(Keys.SPACE).perform()
            until(lambda: "Stopped" in words(driver) and not any(controller.command.torques))
            pressed_until(lambda: controller.command.state != "disarmed", lambda: button(driver, "Arm").click())

            pressed_until(lambda: controller.settings.peak_nm == 2.5, lambda: type_into(driver, "Peak", "2,5\n"))
            pressed_until(lambda: controller.settings.gains, lambda: type_into(driver, "left_hip", "40%\n"))
            assert controller.settings.gains == {"left_hip": 0.4}

            def click_walk():
                driver.find_element(By.XPATH, "//*[@role='checkbox'][starts-with(., 'walk')]").click()

            click_walk()
            shows(driver, "not assisted")
            driver.refresh()
            shows(driver, "walk at 50%", ".settings")
            click_walk()
            agree(driver, "up to 1.25 Nm", "Apply")
            until(lambda: controller.settings.mode_gains == {"walk": 0.5})

            button(driver, "profile").click()
            shows(driver, "only a starting point", ".question")
            assert controller.settings.law == "follow"
            agree(driver, "only a starting point", "Use it")
            until(lambda: controller.settings.law == Profile.example())
            shows(driver, "follows the profile", ".settings")
            pressed_until(lambda: list(tmp_path.glob("*.toml")), button(driver, "Save").click)
            assert Wearer.read(*tmp_path.glob("*.toml")) == controller.wearer
            assert driver.execute_script("return window.hacked") is None
            assert not driver.get_log("browser")  # nor was another site asked for anything, which the policy refuses

            driver.find_element(By.CLASS_NAME, "stop").click()
            until(lambda: controller.command.state == "disarmed")
            going.clear()
            until(lambda: "Delayed" in words(driver) or "No connection" in words(driver))
            shows(driver, "No connection")
            assert not words(driver, ".chips") and not words(driver, ".columns")
    shows(driver, "Ended")


def test_no_stray_touch_changes_the_torque_by_much(driver, new_controller, samples, tmp_path):
    table = {"stride": [0, 17, 37, 50, 75, 90], "torque": [0, 1, 0, -0.5, -0.9, -0.6], "resists": True}
    profile = Profile({"origin": "peak_extension", "walk": {"hip": table}})
    controller = new_controller(law=profile)
    controller.adjust(peak_nm=2)

    def curve():
        return controller.settings.law.as_dict()["walk"]["hip"]

    def select(index):
        shown = labelled(driver, "Point at")
        pressed_until(
            lambda: shown.get_property("value") == f"{curve()['stride'][index]:g}",
            lambda: touch(driver, [point(driver, index)]),
        )

    resize(driver, 768, 1024, tablet=True)
    with forestep.watch(controller, folder=tmp_path) as page, walking(controller, samples):
        driver.get(page.link)
        shows(driver, "left_thigh: ok", ".chips")
        x, y = point(driver, 4)  # the editor opens on the only curve that there is
        scrolled_px = driver.execute_script("return scrollY")
        swipe(driver, (x + 23, y), (0, -200))
        until(lambda: driver.execute_script("return scrollY") > scrolled_px)
        select(4)
        swipe(driver, place := point(driver, 4), (0, -200))
        shows(driver, "up to 3.8 Nm", ".question")
        assert controller.settings.law == profile
        until(lambda: point(driver, 4) == place)  # the question can come before the point is drawn back
        swipe(driver, place, (0, -20))
        until(lambda: curve()["torque"][4] == pytest.approx(-0.7, abs=0.03))

        select(1)
        type_into(driver, "Share", "0.")
        select(2)
        shows(driver, "from 1 at 17% to 0 at 17%", ".question")
        select(1)
        type_into(driver, "Share", "0.35")
        select(2)
        assert curve()["torque"][1] == 1
        agree(driver, "to 0.35 at 17%", "Apply")
        until(lambda: curve()["torque"][1:3] == [0.35, 0])
        type_into(driver, "Point at", "60\n")
        shows(driver, "from 18 to 49%", "body")
        assert curve()["stride"] == table["stride"] and curve()["resists"]
        assert controller.settings.law.origin == "peak_extension"

        tap(driver, driver.find_element(By.CLASS_NAME, "track"))
        tap(driver, labelled(driver, "Raise Peak"))
        until(lambda: controller.settings.peak_nm == 2.5)
        tap(driver, button(driver, "switch"))
        shows(driver, 'The law "switch"', ".question")
        assert isinstance(controller.settings.law, Profile)

        touch(driver, *([(300 - 30 * step, 700), (340 + 30 * step, 700)] for step in range(8)))
        assert driver.execute_script("return [visualViewport.scale, document.documentElement.scrollWidth]") == [1, 768]
        driver.execute_cdp_cmd("Emulation.setPageScaleFactor", {"pageScaleFactor": 3})  # as some browsers do regardless
        right_px = "return document.querySelector('.stop').getBoundingClientRect().right - visualViewport.offsetLeft"
        until(lambda: 200 < driver.execute_script(right_px) < 768 / 3)
        driver.execute_cdp_cmd("Emulation.setPageScaleFactor", {"pageScaleFactor": 1})
    shows(driver, "Page closed")  # with torque on
    shows(driver, "saved as", ".closing")
    assert Wearer.read(*tmp_path.glob("*.toml")) == controller.wearer


def test_a_stop_outlasts_a_break_and_a_reload(driver, new_controller, samples):
    controller = new_controller()
    with forestep.watch(controller) as page, walking(controller, samples), closing(Relay(page.link)) as relay:
        driver.get(relay.link)
        shows(driver, "Assisting")
        with relay.broken(drops=True):
            driver.find_element(By.CLASS_NAME, "stop").click()
            shows(driver, "Not stopped yet")
            driver.get("about:blank")
        assert controller.command.state != "disarmed"
        driver.get(relay.link)
        until(lambda: controller.command.state == "disarmed")
        shows(driver, "Stopped")

        with relay.broken(drops=False):  # an Arm that was held up must not undo the stop that followed it
            button(driver, "Arm").click()
            driver.find_element(By.CLASS_NAME, "stop").click()
            shows(driver, "Not stopped yet")
        shows(driver, "Stopped")
        pressed_until(lambda: controller.command.state != "disarmed", lambda: button(driver, "Arm").click())

        with relay.broken(drops=True):
            shows(driver, "No connection")
            driver.find_element(By.CLASS_NAME, "stop").click()
            shows(driver, "Not stopped yet")
            assert controller.command.state != "disarmed"
        until(lambda: controller.command.state == "disarmed")
        shows(driver, "Stopped")


def test_conditions_are_steered_and_hidden(driver, new_controller, tmp_path):
    conditions = {"tardy": {"peak_nm": 7.25}, "feeble": {"peak_nm": 7.25}}
    controller = new_controller(wearer={"conditions": conditions})
    page, device, started = Page(folder=tmp_path, blind=True), Exoskeleton(), []
    options = {"conditions": list(conditions), "leg_lift": False, "observers": [page], "on_start": started.append}
    (run := threading.Thread(target=forestep.run, args=(controller, device, device.drive), kwargs=options)).start()
    until(lambda: started)
    try:
        driver.get(page.link)
        shows(driver, "Condition 1 of 2", ".condition")
        for name, shown in (("Repeat", "1 of 3"), ("Skip", "Rest"), ("Pause", "paused")):
            button(driver, name).click()
            shows(driver, shown, ".condition")
        held = driver.page_source + driver.execute_script("return JSON.stringify(mounted_app.elements)")
        assert not [word for word in (*conditions, "7.25", "Torque", "Signals", "Peak") if word in held]
        button(driver, "Show which is which").click()
        agree(driver, "Show the conditions", "Show")
        shows(driver, "tardy", ".to-come")
        driver.find_element(By.XPATH, "//*[@role='checkbox'][.='stand']").click()
        shows(driver, "up to 10 Nm", ".question")  # although the peak is zero until the next condition
    finally:
        started[0].stop()
        run.join()
    shows(driver, "ramped down")


def test_marks_after_a_pause_undo_and_the_end_of_a_recording(driver, tmp_path):
    source, page, sending, done, rows = UdpSource("0"), Page(), threading.Event(), threading.Event(), [0]

    def send():
        """It counts its samples, so its clock stands still in a pause."""
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for rows[0] in itertools.takewhile(lambda _: sending.wait() and not done.wait(0.01), itertools.count()):
                sample = {"time_s": rows[0] / 100, "knee": rows[0]}
                sender.sendto(json.dumps(sample).encode(), ("127.0.0.1", source.port))

    def mark(name):
        """Gives the rows between which it was made."""
        before = rows[0]
        button(driver, name).click()
        after = rows[0]
        shows(driver, name, ".marks-so-far")
        return before, after

    started = []
    options = {"observers": [page], "on_start": started.append}
    (recording := threading.Thread(target=forestep.record, args=(source, tmp_path / "a.xdf"), kwargs=options)).start()
    until(lambda: started)
    sending.set()
    threading.Thread(target=send, daemon=True).start()
    try:
        driver.get(page.link)
        shows(driver, "Recording")
        made = {"walk": mark("walk")}
        sending.clear()
        shows(driver, "No samples")
        time.sleep(0.5)
        sending.set()
        shows(driver, "walk")
        mark("sit")
        button(driver, "Undo the last mark").click()
        until(lambda: "sit" not in words(driver, ".marks-so-far"))
        made["stairs_up"] = mark("stairs_up")
        tap(driver, button(driver, "End the recording"))
        agree(driver, "End the recording?", "End it")
        shows(driver, str(tmp_path / "a.xdf"), ".closing")
        assert "Ended" in words(driver) and "marks: walk" in words(driver, ".closing")
    finally:
        done.set()
        started[0].stop()
        recording.join()
    (stream,) = forestep.read(tmp_path / "a.xdf").streams.values()
    assert set(stream.text["mode"]) == {None, "walk", "stairs_up"}
    for name, (before, after) in made.items():
        assert before - 50 < stream.values[np.argmax(stream.text["mode"] == name), 0] < after + 50
