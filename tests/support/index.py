"""A package index on the loopback address that counts what it sends, and misbehaves on request."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.wheels import members


def _metadata(wheel):
    return next(data for member, data in members(wheel).items() if member.endswith("/METADATA"))


class Index:
    def __init__(self, folder, tls=None):
        self.folder = folder
        self.json, self.ranges, self.metadata = True, True, True
        self.etags, self.hashes = True, True
        self.authorization = None
        self.listed = {}
        """By file name: fields of the listing to override."""
        self.faults = []
        """(part of a path, function of the request handler): each is used once, in place of the answer."""
        self.requests, self.sent = [], 0
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                index.requests.append((self.path, self.headers))
                fault = next((fault for fault in index.faults if fault[0] in self.path), None)
                if fault:
                    index.faults.remove(fault)
                    fault[1](self)
                elif index.authorization and self.headers["Authorization"] != index.authorization:
                    self.answer(401)
                else:
                    index.serve(self)

            def answer(self, status, body=b"", **headers):
                self.send_response(status)
                for name, value in {"Content_Length": len(body), **headers}.items():
                    self.send_header(name.replace("_", "-"), str(value))
                self.end_headers()
                index.sent += len(body)
                self.wfile.write(body)

            def unless_known(self, whole, status, body, **headers):
                tag = {"ETag": f'"{hashlib.sha256(whole).hexdigest()}"'} if index.etags else {}
                if tag and self.headers["If-None-Match"] == tag["ETag"]:
                    self.answer(304, **tag)
                else:
                    self.answer(status, body, **headers, **tag)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def serve(self, request):
        # A proxy is given the whole URL.
        kind, name = urlsplit(request.path).path.strip("/").split("/")[-2:]
        if kind == "simple":
            self._page(request, name)
        elif name.endswith(".metadata"):
            request.answer(200, _metadata(self.folder / name.removesuffix(".metadata")))
        else:
            data, span = (
                (self.folder / name).read_bytes(),
                re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"] or ""),
            )
            if span and self.ranges:
                start, end = int(span[1]), min(int(span[2]), len(data) - 1)
                request.unless_known(data, 206, data[start : end + 1], Content_Range=f"bytes {start}-{end}/{len(data)}")
            else:
                request.unless_known(data, 200, data)

    def _metadata_hashes(self, path):
        if not (self.metadata and path.suffix == ".whl"):
            return False
        return {"sha256": hashlib.sha256(_metadata(path)).hexdigest()} if self.hashes else True

    def _page(self, request, project):
        files = [
            {
                "filename": path.name,
                "url": f"/files/{path.name}",
                "hashes": {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()} if self.hashes else {},
                "core-metadata": self._metadata_hashes(path),
                "upload-time": "2020-01-01T00:00:00Z",
                **self.listed.get(path.name, {}),
            }
            for path in sorted(self.folder.glob(f"{project.replace('-', '_')}-*"))
        ]
        if not files:
            request.answer(404)
        elif self.json:
            page = {"meta": {"api-version": "1.1"}, "name": project, "files": files}
            body = json.dumps(page).encode()
            request.unless_known(body, 200, body, Content_Type="application/vnd.pypi.simple.v1+json")
        else:
            anchors = (
                f'<a href="{f["url"]}#sha256={f["hashes"].get("sha256", "")}" data-upload-time="{f["upload-time"]}"'
                f"{' data-yanked' * ('yanked' in f)}>{f['filename']}</a>"
                for f in files
            )
            request.answer(200, "".join(anchors).encode(), Content_Type="text/html")
