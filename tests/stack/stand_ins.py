"""Small servers on loopback, for what a cloud or a campus would have."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """``server.asked`` collects what was asked for."""

    def answer(self, status, body=b""):
        self.server.asked.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(status)
        self.send_header("Content-Type", "application/xml")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Proxy(Handler):
    """Tunnels to the port that is asked for, always on loopback, whatever the host's name."""

    def do_CONNECT(self):
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(ConnectionError):
            self.answer(200)
            other_end = {far: self.connection, self.connection: far}
            while True:
                for end in select.select(list(other_end), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other_end[end].sendall(data)


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
