"""The dashboard is the operator's: it looks across owners and namespaces."""

from askonce.core.keys import Reach

EVERYONE = Reach(None, None)
