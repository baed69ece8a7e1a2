"""Chromium, driven as a user would, for the page's test and benchmark."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


def missing():
    """What this machine lacks for a browser test."""
    return [name for name in ("chromium", "chromedriver") if not shutil.which(name)] + ["nicegui"] * (
        not find_spec("nicegui")
    )


@contextmanager
def chromium(width=1366, height=768):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where Chromium's sandbox cannot start
    for flag in _FLAGS.split() + ["no-sandbox"] * as_root:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        resize(driver, width, height)
        yield driver


def resize(driver, width, height):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def until(condition, within_s=60):
    return WebDriverWait(None, within_s, 0.02).until(lambda _: condition())


def words(driver, selector="header"):
    """Only those that can be seen."""
    return driver.find_element(By.CSS_SELECTOR, selector).text


def button(driver, text):
    return driver.find_element(By.XPATH, f"//button[normalize-space()='{text}']")
