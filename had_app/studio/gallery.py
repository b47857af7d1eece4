"""The tab that shows every novel view, worst first."""

from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.training.layers import tinted

_SIDE = 160
# viser's HTML cannot call back, so a tile presses its pose's button in a row that the style sheet hides.
_PRESS = "[...document.querySelectorAll('button')].find(b => b.textContent === 'pose:{}').click()"
_HIDE = "<style>div:has(> div > .had-gallery) + div, div:has(> .had-gallery) + div { display: none }</style>"


class Gallery:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._html = board.gui.add_html("")
        self._buttons = board.gui.add_button_group("Poses", ["pose:0"])
        self._buttons.on_click(
            board.callback(lambda _: board.select(int(self._buttons.value.removeprefix("pose:"))))
        )
        self._tiles: dict[tuple[object, ...], str] = {}
        board.inbox.slow_redraws.append(self._redraw)

    def _redraw(self) -> None:
        board, outline, known, cells = self._board, self._board.outline, self._tiles, []
        self._tiles = {}
        for number, share in board.masked_shares().items():
            view, pose = outline.views[number], outline.poses[number]
            note = f"{share:.1%} masked" + ("" if pose.enabled else ", disabled")
            if (key := (view, note, outline.config.mask)) not in known:
                every = max(view.alpha.shape) // _SIDE or 1
                keep = pose.keep(view, outline.config)[::every, ::every]
                small = tinted(view.fused(outline.config.mask).pixels[:, ::every, ::every], keep)
                known[key] = pictures.figure(small, f"Pose {number}", note)
            self._tiles[key] = known[key]
            outlined = "outline:2px solid #ffaa28;" if number == board.selected else ""
            cells.append(
                f'<div style="{outlined}cursor:pointer" onclick="{_PRESS.format(number)}">{known[key]}</div>'
            )
        text = "Worst first. Click one to select it." if cells else "Views appear here with the first round."
        self._html.content = (
            f'<div class="had-gallery">{_HIDE}{pictures.paragraph(text)}{pictures.grid(cells, 3)}</div>'
        )
        self._buttons.options = tuple(f"pose:{number}" for number in outline.poses) or ("pose:0",)
