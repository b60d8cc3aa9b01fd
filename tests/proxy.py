"""Two replicas on one registry, behind a real nginx with the configuration that is shipped."""

import contextlib
import re
import socket
import socketserver
import struct
import subprocess
import threading

from tests.servers import Server, eventually, free_port, program
from tests.tables import ROOT

TOKEN = "t"


class NameServer(socketserver.UDPServer):
    """Stands in for Docker's DNS, and answers every question with `addresses`."""

    def __init__(self, addresses):
        super().__init__(("127.0.0.1", 0), None)
        self.addresses = addresses

    def finish_request(self, request, client_address):
        (query, connection), addresses = request, self.addresses
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 600, 4)  # the name asked for, type A, 4 bytes
        records = b"".join(record + socket.inet_aton(address) for address in addresses)
        connection.sendto(head + query[12:] + records, client_address)


class Site:
    """`front` calls through nginx. With `tls`, that is under the prefix in the docs' example."""

    def __init__(self, home, tls=False):
        self._home, self._tls, self._port = home, tls, free_port()
        self._nginx = program("nginx", "/usr/sbin")
        self.front = Server(home, token=TOKEN)
        self.certificate = home / "certificate.pem"
        if tls:
            self.front.url = f"https://127.0.0.1:{self.front.port}/scoring"
            self.front.verify = str(self.certificate)

    def __enter__(self):
        nginx = [self._nginx, "-p", self._home, "-c", "nginx.conf", "-e", "log"]
        with contextlib.ExitStack() as self._stack:
            self.names = self._stack.enter_context(NameServer([]))
            threading.Thread(target=self.names.serve_forever, args=(0.02,)).start()
            self._stack.callback(self.names.shutdown)
            self.replicas = [self.start_replica(host) for host in ("127.0.0.2", "127.0.0.3")]
            (self._home / "nginx.conf").write_text(self._configuration())
            self._stack.callback(self._stack.enter_context(subprocess.Popen(nginx)).terminate)
            eventually(lambda: self.front.get("/readyz").ok)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_replica(self, host):
        replica = Server(self._home, workers=1, token=TOKEN, host=host, port=self._port)
        self._stack.enter_context(replica)
        self.names.addresses = [*self.names.addresses, host]
        return replica

    def _configuration(self):
        included = (ROOT / "deploy/nginx.conf").read_text()
        version = subprocess.check_output([self._nginx, "-v"], stderr=subprocess.STDOUT, text=True)
        if tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", version).groups())) >= (1, 27, 3):
            included += (ROOT / "deploy/nginx-pool.conf").read_text()
        if self._tls:
            self._make_certificate()
            example = re.search(
                r"```nginx\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.S
            )
            included = included.replace("listen 8080;", example[1])
        included = re.sub(r"listen \d+", f"listen 127.0.0.1:{self.front.port}", included)
        included = included.replace("replicas:8000", f"replicas:{self._port}")
        included = included.replace("127.0.0.11", f"127.0.0.1:{self.names.server_address[1]}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        return (
            f"daemon off; master_process off; pid pid; events {{}} http {{ {paths}\n{included} }}"
        )

    def _make_certificate(self):
        options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem"
        options += " -subj /CN=logitd -addext subjectAltName=IP:127.0.0.1"
        command = [program("openssl"), *options.split()]
        subprocess.run(command, cwd=self._home, check=True, capture_output=True)
