"""What each value of the `mode` setting allows."""

from typing import NamedTuple


class Mode(NamedTuple):
    """The switches behind a mode's name. Other code reads these, and never the name."""

    serves: bool = True  # False: every call is made, and compared with what would have been served
    recording: bool = False  # HTTP exchanges go to a recording's files, not to the store
    offline: bool = False  # nothing is forwarded, and nothing is written


MODES = {
    "live": Mode(),
    "shadow": Mode(serves=False),
    "record": Mode(recording=True),
    "replay": Mode(recording=True, offline=True),
}
