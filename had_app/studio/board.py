"""What the panels share: the run as the user should see it, the selected pose, and the controls' wiring."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import viser

from had_app.config import Config
from had_app.presets import changed
from had_app.scene.camera import nearest_first
from had_app.studio.inbox import Inbox
from had_app.training import messages as m
from had_app.training.novel import NovelView
from had_app.training.poses import Pose
from had_app.training.trainer import Trainer

Action = Callable[[viser.ClientHandle], Any]


class Board:
    """Only the inbox's thread changes it."""

    def __init__(self, server: viser.ViserServer, trainer: Trainer) -> None:
        self.server, self.gui, self.trainer, self.scene = server, server.gui, trainer, trainer.scene
        self.photos = {photo.name: photo for photo in self.scene.photos}
        self.inbox = Inbox(server)
        self.outline = trainer.outline
        """The trainer's, with the changes that it has yet to hear of, so that they show at once."""
        self.progress: m.Progress | None = None
        self.outcome: m.Finished | m.Failed | None = None
        self.selected: int | None = None
        self.rounds_back = 0
        self._pending: list[m.Configure | m.ChangePose] = []
        self._masked: dict[int, tuple[tuple[object, ...], float]] = {}
        self._added = False
        numbers, cameras = list(self.outline.poses), [pose.camera for pose in self.outline.poses.values()]
        if numbers:
            self.select(numbers[nearest_first(self.scene.cameras[0], cameras)[0]])

    @property
    def config(self) -> Config:
        return self.outline.config

    @property
    def generates(self) -> bool:
        return self.config.prior != "none" and not self.scene.absent

    @property
    def pose(self) -> Pose | None:
        return None if self.selected is None else self.outline.poses.get(self.selected)

    @property
    def history(self) -> list[NovelView | None]:
        """The selected pose's views. The last is the present one, if it has one."""
        number = self.selected or 0
        return [*self.outline.earlier.get(number, ()), self.outline.views.get(number)]

    @property
    def view(self) -> NovelView | None:
        history = self.history
        return history[max(0, len(history) - 1 - self.rounds_back)]

    def select(self, number: int | None) -> None:
        self.selected, self.rounds_back = number, 0

    def masked_shares(self) -> dict[int, float]:
        """Of each view, worst first."""
        outline, known, self._masked = self.outline, self._masked, {}
        for number, view in outline.views.items():
            pose = outline.poses[number]
            key = (view, pose.regions, pose.threshold_in(outline.config), outline.config.mask)
            fresh = number in known and known[number][0] == key
            self._masked[number] = (
                known[number] if fresh else (key, 1 - pose.keep(view, outline.config).mean().item())
            )
        return dict(sorted(((n, share) for n, (_, share) in self._masked.items()), key=lambda item: -item[1]))

    def send(self, command: m.Command) -> None:
        self.trainer.send(command)
        self._added |= isinstance(command, m.AddPose)
        if isinstance(command, m.Configure | m.ChangePose):
            self._pending.append(command)
            self.outline = _foreseen(self.outline, command)

    def hear(self, event: m.Event) -> None:
        match event:
            case m.Progress():
                self.progress = event
                self.outcome = None if event.phase == "training" else self.outcome
            case m.Finished() | m.Failed():
                self.outcome = event
            case m.Outline():
                if self._added and (new := event.poses.keys() - self.outline.poses.keys()):
                    self._added = False
                    self.select(max(new))
                if event.cause in self._pending:
                    del self._pending[: self._pending.index(event.cause) + 1]
                self.outline = event
                for command in self._pending:
                    self.outline = _foreseen(self.outline, command)
                if self.pose is None:
                    self.select(min(event.poses, key=lambda n: abs(n - (self.selected or 0)), default=None))

    def callback(self, work: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`work` as a viser callback, for what users do. Only async callbacks keep the order of events."""

        async def forward(event: Any) -> None:
            if event.client is not None:
                self.inbox.touched_at = time.monotonic()
                self.inbox.post(work, event)

        return forward

    def button(
        self, label: str, hint: str, action: Action, key: Any = None, **looks: Any
    ) -> viser.GuiButtonHandle:
        button = self.gui.add_button(label, hint=f"{hint} Key: {key}." if key else hint, **looks)
        button.on_click(self.callback(lambda event: action(event.client)))
        if key:
            self.hotkey(label, key, lambda client: button.disabled or action(client))
        return button

    def buttons(self, label: str, hint: str, actions: dict[str, Action]) -> viser.GuiButtonGroupHandle:
        """In one row."""
        group = self.gui.add_button_group(label, list(actions), hint=hint)

        async def forward(event: Any) -> None:
            action = actions.get(group.value, lambda _: None)  # Now, before another click changes it.
            await self.callback(lambda _: action(event.client))(event)

        group.on_click(forward)
        return group

    def hotkey(self, label: str, key: Any, action: Action, modifier: Any = None) -> None:
        command = self.gui.add_command(label, hotkey=key, modifier=modifier)
        command.on_trigger(self.callback(lambda event: action(event.client)))

    def bind(self, control: Any, read: Callable[[], Any], write: Callable[[Any], Any]) -> Any:
        """Keep a control showing `read()`, and call `write` with what the user makes of it."""
        waiting: list[Any] = []

        def apply(_: object) -> None:
            write(waiting.pop(0))

        async def forward(event: Any) -> None:
            if event.client is not None:
                waiting.append(control.value)
                await self.callback(apply)(event)

        def show() -> None:
            if not waiting and (value := read()) is not None and control.value != value:
                control.value = value

        control.on_update(forward)
        self.inbox.redraws.append(show)
        return control


def _foreseen(outline: m.Outline, command: m.Configure | m.ChangePose) -> m.Outline:
    if isinstance(command, m.Configure):
        return replace(outline, config=changed(outline.config, **command.settings))
    if command.pose not in outline.poses:
        return outline
    poses = {**outline.poses, command.pose: replace(outline.poses[command.pose], **command.fields)}
    if "camera" not in command.fields:
        return replace(outline, poses=poses)
    views = {number: view for number, view in outline.views.items() if number != command.pose}
    return replace(outline, poses=poses, views=views, urgent=outline.urgent | {command.pose})
