"""Places, which are names even when typed without a capital."""

from askonce.matching.guards.axes import Axes

_COUNTRIES = """afghanistan algeria argentina australia austria bangladesh belgium bolivia brazil bulgaria cambodia
    canada chile china colombia croatia cuba denmark ecuador egypt england estonia ethiopia finland france gambia
    germany ghana greece hungary iceland india indonesia iran iraq ireland israel italy jamaica japan jordan kenya korea
    latvia lebanon libya lithuania malaysia mexico morocco nepal niger nigeria norway pakistan peru philippines poland
    portugal romania russia scotland serbia singapore slovakia slovenia spain sudan sweden switzerland syria taiwan
    tanzania thailand tunisia turkey uganda ukraine venezuela vietnam wales zambia zimbabwe"""
_CITIES = """amsterdam athens bangkok barcelona beijing berlin boston brussels cairo chicago delhi dubai dublin
    edinburgh istanbul lisbon london madrid melbourne miami milan moscow mumbai munich oslo paris prague rome seattle
    seoul shanghai stockholm sydney tokyo toronto vancouver venice vienna warsaw zurich"""

PLACES = Axes(" / ".join(f"{_COUNTRIES} {_CITIES}".split()), inflected=False)
