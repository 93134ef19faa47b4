"""The Docker image's health check: `python -m askonce.proxy.probe` exits 0 if the server on this machine is ready."""

import os
import ssl
import sys
from http.client import BadStatusLine, HTTPConnection, HTTPSConnection


def _is_ready(connection: HTTPConnection) -> bool:
    """urllib would send this to a proxy named in the environment."""
    connection.request("GET", "/readyz")
    return connection.getresponse().status == 200


if __name__ == "__main__":
    port = int(os.environ["ASKONCE_PORT"])
    try:
        ready = _is_ready(HTTPConnection("127.0.0.1", port))
    except (ConnectionError, BadStatusLine):
        # A flag may have turned TLS on, so the settings cannot tell. Its certificate seldom names loopback.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        ready = _is_ready(HTTPSConnection("127.0.0.1", port, context=context))
    sys.exit(not ready)
