"""A stand-in for the Hugging Face Hub on loopback: one repository, and the calls that pushing and loading make."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        body, files = self.rfile.read(int(self.headers["Content-Length"])), self.server.files
        address = f"http://{self.headers['Host']}/me/valves"
        if "/preupload/" in self.path:
            asked = json.loads(body)["files"]
            self.answer({"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in asked]})
        elif "/commit/" in self.path:
            added = (line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file")
            files |= {file["path"]: base64.b64decode(file["content"]) for file in added}
            self.answer({"commitUrl": f"{address}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.answer({"url": address})

    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        listed = [{"rfilename": name} for name in files]
        self.server.asked.append(path)
        if path.startswith("/status/"):  # a repository such as status/429 answers with that status
            self.answer({}, int(path.split("/")[2]))
        elif path.startswith("/dropped/") and self.command == "GET":
            self.close_connection = True
        elif "/tree/" in path:
            self.answer([{"type": "file", "path": name, "size": len(files[name]), "oid": COMMIT} for name in files])
        elif "/resolve/" not in path:
            self.answer({"id": "me/valves", "sha": COMMIT, "private": False, "siblings": listed})
        elif content := files.get(path.rpartition("/")[2]):
            self.answer(content, ETag=hashlib.sha1(content).hexdigest())
        else:
            self.answer({}, 404, X_Error_Code="EntryNotFound")

    do_HEAD = do_GET


@contextmanager
def local_hub(asked=None):
    """The stand-in's address, and the files that it holds. The paths of reads are added to `asked`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked = {}, [] if asked is None else asked
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", server.files
        server.shutdown()
