"""Presidio's analyzer behind its `/analyze` route. Its own server is only published as an image."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from presidio_analyzer import AnalyzerEngine, AnalyzerRequest, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine

ENGINE = AnalyzerEngine(nlp_engine=SpacyNlpEngine([{"lang_code": "en", "model_name": "en_core_web_sm"}]))
OPTIONS = ("language", "entities", "score_threshold", "allow_list", "ad_hoc_recognizers")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        asked = AnalyzerRequest(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if self.path != "/analyze" or not (asked.text and asked.language):
            self.send_error(500)
            return
        options = {name: getattr(asked, name) for name in OPTIONS}
        if isinstance(asked.text, list):
            found = BatchAnalyzerEngine(ENGINE).analyze_iterator(asked.text, **options)
        else:
            found = ENGINE.analyze(asked.text, **options)
        self.do_GET()
        self.wfile.write(json.dumps(found, default=lambda each: each.to_dict()).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
