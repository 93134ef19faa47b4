"""Which profile and threshold a caller is granted. Only the operator's own program may loosen matching at will."""

from dataclasses import replace

from askonce.config.profiles import Profile
from askonce.config.settings import Settings


def grant(settings: Settings, name: str | None, threshold: float | None, trusted: bool) -> tuple[Profile, str]:
    """The profile to match by, and what was asked for and not granted."""
    profile, denied, floor = settings.profile(), "", settings.min_threshold
    if name is not None:
        chosen = settings.profile(name)
        if trusted or chosen.configured:
            profile = chosen
        elif not _is_looser(chosen, profile, floor):  # and it earns no hits that the server's own would not
            neighbours = chosen.neighbours and profile.neighbours
            profile = replace(chosen, floor=max(chosen.floor, profile.floor), neighbours=neighbours)
        else:
            denied = f"the profile {chosen.name} is looser than this server allows"
    if threshold is not None and profile.threshold is not None:
        lowest = 0 if trusted else min(profile.threshold, 1 if floor is None else floor)
        profile = replace(profile, threshold=max(threshold, lowest), floor=max(threshold, lowest))
        if threshold < lowest:
            denied = f"this server allows no threshold below {lowest:g}"
    return profile, denied


def _is_looser(chosen: Profile, usual: Profile, floor: float | None) -> bool:
    """Whether `chosen` may serve what `usual` would not. `floor` is a threshold that is allowed anyway."""
    if chosen.threshold is None:
        return False
    if chosen.multilingual and not usual.multilingual:  # it would also download and load two more models
        return True
    if not chosen.is_closed:  # a threshold that is low because neighbours must agree says nothing of pairs
        usual = usual.pairwise()
    if usual.threshold is None:
        return floor is None or chosen.threshold < floor
    lowest = usual.threshold if floor is None else min(floor, usual.threshold)
    trusts_more = chosen.confidence < usual.confidence or chosen.is_closed > usual.is_closed
    if trusts_more and (floor is None or floor > chosen.threshold):
        return True
    return chosen.threshold < lowest or chosen.max_edit > usual.max_edit or usual.strict > chosen.strict
