"""An OTLP receiver, and what it was sent."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MAX_BODY = 4 * 2**20


class Collector(list):
    """The bodies that it has accepted. It answers only while `gate` is set."""

    def __init__(self, path="/v1/traces", authorization=None):
        self.gate, self.called, self.headers = threading.Event(), threading.Event(), []
        self.gate.set()
        collector = self

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                collector.headers.append(self.headers)
                collector.called.set()
                collector.gate.wait()
                faults = {
                    404: self.path != path,
                    401: authorization and self.headers["authorization"] != authorization,
                    415: self.headers["content-type"] != "application/x-protobuf",
                    413: len(body) > MAX_BODY,
                }
                if (status := next(filter(faults.get, faults), 200)) == 200:
                    collector.append(body)
                self.send_response_only(status)
                self.end_headers()

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()

    def close(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


def resource_spans(bodies):
    return [each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans]


def spans(bodies):
    return [span for each in resource_spans(bodies) for scope in each.scope_spans for span in scope.spans]


def attributes(holder):
    return {each.key: _plain(each.value) for each in holder.attributes}


def _plain(value):
    kind = value.WhichOneof("value")
    return list(map(_plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)
