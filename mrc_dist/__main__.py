"""`python -m mrc_dist`, which a job runs on whatever Python and libraries its cluster has."""

import sys

from mrc_dist import libraries
from mrc_dist.errors import UserError

try:
    libraries.require_versions(with_ray=False)
    with libraries.explained():
        from mrc_dist.cli.main import main
except UserError as error:
    print(f"mrc: {error}", file=sys.stderr)
    sys.exit(2)
main()
