"""The server and its page, which opens before the scene has loaded and says how far that has come."""

import time
from typing import Self

from had_app.serving import close_server, open_server
from had_app.studio.pictures import paragraph

_WAIT_SECONDS = 15.0


class Page:
    def __init__(self, host: str = "127.0.0.1", port: int = 8080) -> None:
        self.server, self.url = open_server(host, port)
        self.server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.server.gui.main_panel.dock_right()
        self.server.scene.configure_environment_map(None)
        self._status = self.server.gui.add_html(paragraph("Loading the scene"))
        self._bar = self.server.gui.add_progress_bar(100, animated=True)

    def report(self, text: str) -> None:
        self._status.content = paragraph(text)

    def loaded(self) -> None:
        self._status.remove()
        self._bar.remove()

    def fail(self, error: Exception, *, expect_tab: bool) -> None:
        """Leave the message in every tab, where it stays after the server has gone."""
        self._bar.remove()
        self.report(f"Error: {error}")
        deadline = time.monotonic() + (_WAIT_SECONDS if expect_tab else 0)
        while not self.server.get_clients() and time.monotonic() < deadline:
            time.sleep(0.1)
        if self.server.get_clients():
            self.server.flush()
            time.sleep(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        close_server(self.server)
