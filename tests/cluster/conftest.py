import socket

import pytest


@pytest.fixture
def closed_address():
    """Our own port, on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"
