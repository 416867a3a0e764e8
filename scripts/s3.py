"""moto's S3 server, which may be slow and unreliable on purpose.

python -m scripts.s3 HOST PORT [SHARE OF REQUESTS THAT FAIL]
"""

import logging
import random
import sys
import threading
import time
from wsgiref.types import StartResponse, WSGIEnvironment

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


def environment(host: str, port: int) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": host,
        "no_proxy": host,
    }


def serve(host: str, port: str, failing: str = "0") -> None:
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    s3, chance, lock = create_backend_app("s3"), random.Random(0), threading.Lock()
    s3.test_client().put("/bucket")

    def unreliable(request: WSGIEnvironment, respond: StartResponse) -> list[bytes]:
        luck = chance.random()
        if luck < float(failing):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            print("503", flush=True)
            respond("503 Service Unavailable", [("Content-Length", str(len(SLOW_DOWN)))])
            return [SLOW_DOWN]
        if luck < 2 * float(failing):
            time.sleep(0.2)
        with lock:  # moto's objects are not safe to read while they are replaced
            return list(s3(request, respond))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(host, int(port), unreliable, threaded=True)
    print(f"listening on {server.port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
