"""What the user's commands do to a session."""

from dataclasses import fields, replace
from typing import Any, assert_never

import msgspec
import torch

from had_app.errors import UserError
from had_app.presets import changed, differences
from had_app.scene.camera import Camera
from had_app.scene.capture import check_camera
from had_app.scene.load import Scene
from had_app.training import edits as e
from had_app.training import messages as m
from had_app.training.poses import Pose
from had_app.training.provenance import floaters, generated_shares
from had_app.training.session import Session

MAX_POSES = 1000
_LIVE = ("threshold", "candidates", "steps", "mask.", "loss.", "rounds.references")


def check(command: m.Command, outline: m.Outline, scene: Scene) -> None:
    """Refuse a mistake on the sender's thread, before it could reach the run or its checkpoint."""
    cameras: tuple[Camera, ...] = ()
    match command:
        case m.Configure():
            names = differences(outline.config, changed(outline.config, **command.settings))
            if late := sorted(name for name in names if not name.startswith(_LIVE)):
                raise UserError(f"{', '.join(late)} cannot change during a run. Start a new one.")
        case m.ChangePose():
            for field in (field for field in fields(Pose) if field.name != "camera"):
                _check_value(command.fields.get(field.name, field.default), field.type)
            cameras = (replace(Pose(scene.cameras[0]), **command.fields).camera,)
            if unknown := set(command.fields.get("references", ())) - {photo.name for photo in scene.photos}:
                raise UserError(
                    f"{', '.join(sorted(unknown))} is not a training photo, so it is no reference."
                )
        case m.AddPose(camera) | m.Probe(camera):
            cameras = (camera,)
        case m.SetKeyframes():
            cameras = command.cameras
        case e.Erase():
            cameras = (command.camera,)
            _check_value((*command.corner, *command.opposite, command.depth), tuple[e.Number, ...])
        case e.Crop() | e.SetUpright() | e.RemoveGenerated():
            _check_value(command, e.Edit)
            if isinstance(command, e.SetUpright) and not any(command.up):
                raise UserError("Up must be a direction, not zero.")
    for camera in cameras:
        check_camera(camera, "this pose", scene.path)


def _check_value(value: Any, kind: Any) -> None:
    try:
        msgspec.convert(msgspec.to_builtins(value), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise UserError(f"{value!r} is not valid here ({error}).") from error


def steer(session: Session, command: m.Steering) -> str | None:
    """Apply the command. Return whatever the user should be told."""
    state, record = session.state, session.state.record
    match command:
        case m.Configure():
            config = changed(session.config, **command.settings)
            session.configure(replace(config, steps=max(config.steps, record.step)))
        case m.AddPose() | m.RunRound() if not session.generates:
            return "Nothing can be generated: " + (
                "the scene is gone." if session.scene.absent else "there is no prior."
            )
        case m.AddPose() if len(record.poses) >= MAX_POSES:
            return f"A run has at most {MAX_POSES:,} novel poses."
        case m.AddPose(camera):
            record.last_number += 1
            record.poses[record.last_number] = Pose(camera, pinned=True)
            session.regenerate(record.last_number)
        case m.ChangePose() | m.DeletePose() if command.pose not in record.poses:
            return f"There is no novel pose {command.pose}."
        case m.ChangePose():
            _change_pose(session, command.pose, command.fields)
        case m.DeletePose(pose):
            session.drop_view(pose)
            state.earlier.pop(pose, None)
            del record.poses[pose]
        case m.RunRound():
            session.start_round(record.urgent)
        case m.UndoRound():
            return session.undo_round()
        case m.Undo():
            record.undone += [record.edits.pop()] if record.edits else []
        case m.Redo():
            record.edits += [record.undone.pop()] if record.undone else []
        case m.SetKeyframes(cameras):
            record.keyframes = list(cameras)
        case e.Crop() | e.Uncrop() | e.SetUpright() | e.Erase() | e.RemoveFloaters() | e.RemoveGenerated():
            return _edit(session, command)
        case _:
            assert_never(command)
    return None


def _change_pose(session: Session, number: int, changes: dict[str, Any]) -> None:
    poses = session.state.record.poses
    if "camera" in changes:  # Its regions were drawn on another picture.
        changes = {"regions": ()} | changes
    # The planner would move the picture from under the user's choices.
    if any(changes.get(name) for name in ("camera", "regions", "references")):
        changes = {"pinned": True} | changes
    if changes.get("pinned") and (view := session.state.views.get(number)):
        poses[number] = replace(poses[number], camera=view.camera)  # A round may just have moved it on.
    poses[number] = replace(poses[number], **changes)
    lacks_view = changes.get("enabled") and number not in session.state.views
    if changes.keys() & {"camera", "references"} or lacks_view:
        session.regenerate(number)
    session.forget_targets()


def _edit(session: Session, edit: e.Edit) -> str | None:
    state, record, splats = session.state, session.state.record, session.state.optimiser.splats
    chosen = torch.zeros(len(splats), dtype=torch.bool, device=splats.device)
    match edit:
        case e.Erase():
            chosen = edit.contains(splats)
        case e.RemoveFloaters():
            chosen = floaters(splats, session.scene.photos)
        case e.RemoveGenerated(share):
            chosen = (
                generated_shares(splats, session.scene.photos, session.targets(), session.config.loss) > share
            )
    hidden = state.hidden()
    count = int((chosen := chosen & ~hidden).sum())
    removal = isinstance(edit, e.Removal)
    if removal and not count:
        return "No splats were found to remove."
    record.edits.append(edit)
    record.undone.clear()
    state.optimiser.marks = torch.where(chosen, len(record.edits), state.optimiser.marks * hidden).int()
    return f"Removed {count:,} splats." if removal else None
