"""Serves the stand-in for Yandex Cloud. Its one argument is a file of settings."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc
import requests
from google.protobuf.json_format import ParseError

from controller import Controller
from iam import Iam
from services import Services
from state import CLUSTER, FOLDER, NETWORK, Json, State

SYNC_EVERY_SECONDS = 0.5


class Cloud:
    def __init__(self, settings: Json) -> None:
        self.settings, folder = settings, Path(settings["folder"])
        self.state, self.iam = State(), Iam(folder)
        self.controller = Controller(self.state, settings)
        # Held during a sync, so that none is applied after the controller was told to stop.
        self.syncing = threading.Lock()
        self.controller.populate()
        self.controller.sync()
        (folder / "calls.log").touch()
        services = Services(self.state, self.iam, folder / "calls.log")
        self.servers = [services.server(settings["plain"]), services.server(settings["tls"])]
        self.servers[0].add_insecure_port(settings["plain"])
        identity = (Path(settings["key"]).read_bytes(), Path(settings["certificate"]).read_bytes())
        self.servers[1].add_secure_port(settings["tls"], grpc.ssl_server_credentials([identity]))
        for server in self.servers:
            server.start()

    def access(self) -> Json:
        return {
            "endpoint": f"http://{self.settings['plain']}",
            "tls_endpoint": self.settings["tls"],
            "ca": self.settings["ca"],
            "metadata": self.settings["control"],
            "key_file": str(self.iam.key_file),
            "token": self.iam.lasting_token,
            "oauth_token": self.iam.oauth_token,
            "folder": FOLDER,
            "cluster_name": CLUSTER,
            "network": NETWORK,
        }

    def patch(self, patch: Json) -> Json:
        with self.syncing, self.state.lock:
            if patch.pop("revoke_tokens", False):
                self.iam.expiries.clear()
            self.state.patch(patch)
            if self.state.document["controller"] != "running":
                self.controller.restart()
            return self.state.document

    def keep_syncing(self) -> None:
        while True:
            time.sleep(SYNC_EVERY_SECONDS)
            with self.syncing:
                try:
                    if self.state.document["controller"] == "running":
                        self.controller.sync()
                except requests.RequestException as error:
                    print(error, flush=True)


def control(cloud: Cloud) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, content: Any) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            """A VM's metadata server."""
            is_token = self.path == "/computeMetadata/v1/instance/service-accounts/default/token"
            if is_token and self.headers["metadata-flavor"] == "Google":
                self.reply(200, {"access_token": cloud.iam.issue(600), "expires_in": 600})
            else:
                self.reply(404, "not found")

        def do_POST(self) -> None:
            patch = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                self.reply(200, cloud.access() if self.path == "/access" else cloud.patch(patch))
            except (ParseError, ValueError, AttributeError) as error:
                self.reply(400, str(error))

    return Handler


def main() -> None:
    cloud = Cloud(json.loads(Path(sys.argv[1]).read_text()))
    threading.Thread(target=cloud.keep_syncing, daemon=True).start()
    host, port = cloud.settings["control"].split(":")
    ThreadingHTTPServer((host, int(port)), control(cloud)).serve_forever()


if __name__ == "__main__":
    main()
