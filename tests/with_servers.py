"""Runs a command with a real PostgreSQL and S3 server beside it: `python tests/with_servers.py pytest`."""

import os
import signal
import subprocess
import sys
from contextlib import closing

from support.servers import PostgresServer, s3_server

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # as an exit, which stops the servers
    # Tests make hundreds of databases, and none has to survive a power cut.
    with closing(PostgresServer("fsync=off", "max_connections=400")) as postgres, s3_server() as s3:
        servers = {"TOLLWAY_TEST_POSTGRES": postgres.url, "TOLLWAY_TEST_S3": s3}
        status = subprocess.run(sys.argv[1:], env=os.environ | servers).returncode
    sys.exit(status)
