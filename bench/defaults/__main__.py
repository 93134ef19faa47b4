"""Check the format of the named streams without playing them, so that a writer learns nothing of the rules."""

import sys

from bench import data
from bench.defaults import streams

WRITTEN = {load.__name__: load for load in (streams.batch, streams.help_desk, streams.tools)}

if __name__ == "__main__":
    for name in sys.argv[1:] or WRITTEN:
        if name not in WRITTEN:
            sys.exit(f"Name any of: {', '.join(WRITTEN)}")
        try:
            print(f"{name}: {len(WRITTEN[name]()[0].rows)} requests")
        except (ValueError, data.MissingDataError) as error:
            sys.exit(str(error))
