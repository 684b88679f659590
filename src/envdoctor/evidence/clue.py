from msgspec import Struct


class Clue(Struct, frozen=True):
    """What a program's output says went wrong. `identity` is the part that goes into a signature."""

    text: str
    identity: tuple[object, ...] = ()
    frames: list[str] = []
    python_frames: list[str] = []
