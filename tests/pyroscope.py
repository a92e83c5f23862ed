"""A loopback stand-in for Pyroscope, which holds requests to its API and its default limits."""
import base64
import collections
import gzip
import http.server
import json
import re
import ssl
import subprocess
import threading
import time
import uuid

Push = collections.namedtuple("Push", "labels start_ms types stacks")


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data):
    """A protobuf message as lists of values by field number."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        assert key & 7 in (0, 2)
        if key & 7:
            value, at = data[at:at + value], at + value
        found[key >> 3].append(value)
    return found


def packed(values):
    for value in values:
        at = 0
        if isinstance(value, int):
            yield value
        while isinstance(value, bytes) and at < len(value):
            number, at = varint(value, at)
            yield number


def read_pprof(data):
    """Returns the time, the sample types, and values by stack. Numbers are profile.proto's."""
    profile = fields(data)
    strings = [text.decode() for text in profile[6]]
    assert strings[0] == ""
    names = {function[1][0]: strings[function[2][0]] for function in map(fields, profile[5])}
    places = {place[1][0]: [names[fields(line)[1][0]] for line in place[4]]
              for place in map(fields, profile[4])}
    assert 0 not in names and 0 not in places
    types = [f"{strings[kind[1][0]]}/{strings[kind[2][0]]}"
             for kind in map(fields, profile[1] + profile[11])]
    assert not any("-" in kind for kind in types)
    assert len(profile[2]) <= 16000

    stacks = collections.Counter()
    for sample in map(fields, profile[2]):
        locations = list(packed(sample[1]))
        assert len(locations) <= 1000 and not sample[3]
        leaf_first = [name for location in locations for name in places[location]]
        (value,) = packed(sample[2])
        stacks[tuple(reversed(leaf_first))] += value
    return profile[9][-1] // 10**6, types, stacks


def read_request(body):
    request, size = json.loads(body), 0
    assert set(request) == {"series"} and request["series"]
    for series in request["series"]:
        assert set(series) == {"labels", "samples"}
        labels = {pair["name"]: pair["value"] for pair in series["labels"]}
        assert len(labels) == len(series["labels"]) <= 30
        assert all(re.fullmatch(r"[A-Za-z_]\w*", name) and 0 < len(value.encode()) <= 2048
                   for name, value in labels.items())
        assert re.fullmatch(r"[A-Za-z_:][\w:]*", labels["__name__"]) and labels["service_name"]
        for sample in series["samples"]:
            assert set(sample) == {"rawProfile", "ID"} and uuid.UUID(sample["ID"])
            data = gzip.decompress(base64.b64decode(sample["rawProfile"], validate=True))
            size += len(data)
            assert size <= 2 << 20, "more than a burst"
            push = Push(labels, *read_pprof(data))
            assert -600 < time.time() - push.start_ms / 1000 < 3600
            yield push


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers = server.refusals.pop(0) if server.refusals else (server.status, {})
        server.attempts.append((time.monotonic(), status, self.headers))
        try:
            assert self.path == "/push.v1.PusherService/Push"
            assert self.headers["Content-Type"] == "application/json"
            pushes = list(read_request(body))
            server.pushes += pushes * (status == 200)
        except Exception as fault:
            server.faults.append(fault)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "2"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Answers with each of `refusals`, a status and headers, and after them with `status`."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.certificate, key = directory / "server.pem", directory / "server.key"
        subprocess.run(["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-subj", "/CN=test", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.certificate],
                       check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.status, self.refusals = 200, []
        self.attempts, self.pushes, self.faults = [], [], []
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def handle_error(self, *_):
        """A client that is stopped in the middle of a request is no fault."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.faults == []
