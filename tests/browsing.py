"""A real server on the loopback interface, and a headless browser driven by real input events."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import uvicorn
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from agents.play.catalog import Catalog
from agents.play.output_directory import OutputDirectory
from agents.play.server import HOST, create_app
from agents.play.trace_store import TraceStore
from agents.play.watchable_policies import WatchablePolicies

BROWSERS = {"chromium": "chromedriver", "firefox-esr": "geckodriver"}
VIEWPORT_SIZE = (1351, 650)
TIMEOUT_SECONDS = 120
ACTION_KEYS = [*"asocryx", Keys.UP, Keys.DOWN, Keys.LEFT, Keys.RIGHT, "n", "f", Keys.ENTER]
_DISABLED_CHROMIUM_FEATURES = "background-networking component-update sync quic gpu dev-shm-usage"


def create_test_app(directory, *tasks, port=80, agent=None, **catalog_options):
    """Create the application for `tasks`, by default Tetris, with its traces in `directory`."""
    catalog = Catalog(
        [*map(str, tasks)] or ["Tetris"], trace_directory=directory, **catalog_options
    )
    store = TraceStore(OutputDirectory(directory), catalog.tasks)
    return create_app(catalog, WatchablePolicies(agent), store, threshold=6, port=port)


@contextmanager
def serve_in_thread(directory, *tasks, address=":0", **options):
    """Yield the address of a server in a thread, which starts far sooner than the command."""
    with socket.create_server((HOST, int(address.rsplit(":")[-1]))) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        app = create_test_app(directory, *tasks, port=port, **options)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://{HOST}:{port}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_in_subprocess(directory, *arguments, cwd=None):
    """Yield the address of `o2arc play`, and kill it afterwards."""
    command = [sys.executable, "-m", "agents.cli", "play", *map(str, arguments), "--no-browser"]
    command += ["--folder", str(directory), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def launch_browser(name, download_directory):
    """Return a driver for one of `BROWSERS`; None unless it and its driver are installed."""
    browser_path = shutil.which(name)
    driver_path = shutil.which(BROWSERS[name])
    if not browser_path or not driver_path:
        return None
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.add_argument("--headless")
        for feature in _DISABLED_CHROMIUM_FEATURES.split():
            options.add_argument(f"--disable-{feature}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        preferences = {"download.default_directory": str(download_directory)}
        options.add_experimental_option("prefs", preferences)
        options.binary_location = browser_path
        return webdriver.Chrome(options, webdriver.ChromeService(driver_path))
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(download_directory))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    options.binary_location = browser_path
    return webdriver.Firefox(options, webdriver.FirefoxService(driver_path))


class Page:
    """One browser window. Each input method returns when the page's job queue is empty."""

    def __init__(self, driver):
        self.driver = driver
        self.handle = driver.current_window_handle
        driver.active_page = self
        window_size = driver.get_window_size()
        margins = np.subtract([window_size["width"], window_size["height"]], self._read_viewport())
        driver.set_window_size(*(margins + VIEWPORT_SIZE).tolist())
        self.wait_until(lambda: self._read_viewport() == list(VIEWPORT_SIZE))

    def _read_viewport(self):
        return self.run_script("return [innerWidth, innerHeight]")

    def _activate_window(self):
        if self.driver.active_page is not self:
            self.driver.switch_to.window(self.handle)
            self.driver.active_page = self

    def open_url(self, url):
        """Load `url` with no script state left from the previous page."""
        self._activate_window()
        self.driver.get("about:blank")
        self.driver.get(url)
        self.wait_until_idle()

    @contextmanager
    def open_second_window(self, url):
        """Yield a page for another window at `url`, and close it afterwards."""
        self.driver.switch_to.new_window("window")
        second_page = Page(self.driver)
        second_page.open_url(url)
        try:
            yield second_page
        finally:
            second_page._activate_window()
            self.driver.close()
            self._activate_window()

    def run_script(self, script, *arguments):
        self._activate_window()
        return self.driver.execute_script(script, *arguments)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, self.run_script("return document.body.innerText")
            time.sleep(0.02)

    def wait_until_idle(self):
        self.wait_until(lambda: self.run_script("return document.body?.ariaBusy") == "false")

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: text in self.read_text(selector))
        self.wait_until_idle()

    def read_texts(self, selector):
        """Return the text or value of each visible element that matches `selector`."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility())
            .map((element) => element.matches('input, textarea')
                ? element.value : element.innerText)"""
        return self.run_script(script, selector)

    def read_text(self, selector):
        return "\n".join(self.read_texts(selector))

    def read_grid(self, canvas_id="board"):
        label = self.run_script("return document.getElementById(arguments[0]).ariaLabel", canvas_id)
        return label and [[*map(int, row)] for row in label.split(" / ")]

    def click_button(self, text):
        """Click the first visible button whose text starts with `text`."""
        script = """return [...document.querySelectorAll("button")].find(
            (button) => button.checkVisibility() && button.innerText.startsWith(arguments[0]))"""

        def try_click():
            try:
                button = self.run_script(script, text)
                if button:
                    button.click()
            except StaleElementReferenceException:  # the button was redrawn in between
                return False
            return bool(button)

        self.wait_until(try_click)
        self.wait_until_idle()

    def press_keys(self, *keys, modifiers=()):
        self._activate_window()
        chain = ActionChains(self.driver, 0)
        for modifier in modifiers:
            chain.key_down(modifier)
        chain.send_keys(*keys)
        for modifier in modifiers:
            chain.key_up(modifier)
        chain.perform()
        self.wait_until_idle()

    def fill_field(self, selector, text):
        self._activate_window()
        self.driver.find_element(By.CSS_SELECTOR, selector).click()
        self.press_keys("a", modifiers=[Keys.CONTROL])
        self.press_keys(text or Keys.BACKSPACE)

    def drag_pointer(self, *cells, release=True):
        script = "return document.getElementById('board').getBoundingClientRect().toJSON()"
        bounds = self.run_script(script)
        cell_size = bounds["width"] / len(self.read_grid()[0])
        chain = ActionChains(self.driver, 0)
        for index, (row, col) in enumerate(cells):
            x = round(bounds["x"] + (col + 0.5) * cell_size)
            y = round(bounds["y"] + (row + 0.5) * cell_size)
            chain.w3c_actions.pointer_action.move_to_location(x, y)
            if index == 0:
                chain.w3c_actions.pointer_action.pointer_down()
        chain.perform()
        if release:
            self.release_pointer()
        self.wait_until_idle()

    def release_pointer(self):
        ActionChains(self.driver, 0).release().perform()
        self.wait_until_idle()

    def reload_page(self):
        self._activate_window()
        self.driver.refresh()
        self.wait_until_idle()

    def find_clipped_elements(self):
        """Return the controls, grids and messages that are outside the viewport or covered."""
        return self.run_script("""return [...document.querySelectorAll(
                "button, input, textarea, select, canvas, #error, #trouble, .solved, .failed")]
            .filter((element) => element.checkVisibility() && !element.closest("#players"))
            .filter((element) => {
                const { left, top, right, bottom, height } = element.getBoundingClientRect();
                const corners = [[left + 3, top + 3], [right - 3, bottom - 3]];
                const isCovered = (point) => !element.contains(document.elementFromPoint(...point));
                return height && corners.some(isCovered);
            }).map((element) => element.outerHTML.slice(0, 80))""")
