"""A student's few minutes on the page, in a real browser."""

import threading
import time
from contextlib import contextmanager, suppress

import pytest

import forestep
from forestep.control.profile import Profile

pytest.importorskip("selenium", reason="the browser test needs selenium")

from page.browser import button, chromium, missing, resize, until, words
from page.conftest import ODD_NAME
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

pytestmark = pytest.mark.skipif(bool(missing()), reason=f"the browser test needs {', '.join(missing())}")

SECOND_POINT = """
const box = document.querySelector('.editor');
box.scrollIntoView({block: 'end'});
const chart = getElement(box).chart, {left, top} = box.getBoundingClientRect();
const points = chart.getOption().series.find((series) => series?.id === 'points');
const [x, y] = chart.convertToPixel({seriesId: 'points'}, points.data[1].value);
return [left + x, top + y];
"""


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


def drag_second_point(driver):
    x, y = driver.execute_script(SECOND_POINT)
    for kind, points in (("Start", [(x, y)]), ("Move", [(x + 10, y + 20)]), ("Move", [(x + 20, y + 40)]), ("End", [])):
        touches = [{"x": x, "y": y} for x, y in points]
        driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})


def test_watch_stop_arm_tune_save_and_lose_the_loop(new_controller, samples, tmp_path):
    controller = new_controller()
    with forestep.watch(controller, folder=tmp_path) as page, chromium() as driver:
        driver.get(page.link)
        until(lambda: "Connecting" in words(driver))
        with walking(controller, samples) as going:
            until(lambda: "Assisting" in words(driver) and "left_thigh: ok" in words(driver, ".chips"))
            assert "Simulated data" in words(driver, ".chips") and ODD_NAME in words(driver, ".settings")

            ActionChains(driver).send_keys(Keys.SPACE).perform()
            until(lambda: "Stopped" in words(driver) and not any(controller.command.torques))
            pressed_until(lambda: controller.command.state != "disarmed", lambda: button(driver, "Arm").click())

            pressed_until(
                lambda: controller.settings.peak_nm < 10, driver.find_element(By.CLASS_NAME, "q-slider").click
            )
            assert controller.settings.peak_nm == pytest.approx(5, abs=0.3)

            resize(driver, 820, 1180)
            pressed_until(button(driver, "Use it").is_displayed, button(driver, "profile").click)
            assert controller.settings.law == "follow"
            pressed_until(lambda: controller.settings.law == Profile.example(), button(driver, "Use it").click)
            pressed_until(lambda: controller.settings.law != Profile.example(), lambda: drag_second_point(driver))
            old, new = (one.as_dict()["all"]["hip"] for one in (Profile.example(), controller.settings.law))
            assert new["stride"][1] > old["stride"][1] and new["torque"][1] < old["torque"][1] - 0.2
            pressed_until(lambda: list(tmp_path.glob("*.toml")), button(driver, "Save").click)
            assert Profile.read(max(tmp_path.glob("*.toml"))) == controller.settings.law
            assert driver.execute_script("return [window.hacked, document.documentElement.scrollWidth <= 820]") == [
                None,
                True,
            ]
            assert not driver.get_log(
                "browser"
            )  # nor was anything asked of another site, which the policy would refuse

            driver.find_element(By.CLASS_NAME, "stop").click()
            until(lambda: controller.command.state == "disarmed")
            going.clear()
            until(lambda: "No connection" in words(driver))
            assert not words(driver, ".chips") and not words(driver, ".columns")
