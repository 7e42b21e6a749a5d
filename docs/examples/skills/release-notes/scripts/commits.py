"""Print the subject of each commit since a tag."""

import argparse
import subprocess

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tag")
span = f"{parser.parse_args().tag}..HEAD"
raise SystemExit(subprocess.call(["git", "log", "--no-merges", "--format=%h %s", "--end-of-options", span]))
