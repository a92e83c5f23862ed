"""Where the sources and the build under test are."""
import os
from pathlib import Path

TESTS = Path(__file__).resolve().parent
SOURCE = TESTS.parent
PROGRAMS = TESTS / "programs"
BUILD = Path(os.environ.get("PROFD_BUILD", SOURCE / "build"))
PROFD = BUILD / "bin" / "profd"
PROFCTL = BUILD / "bin" / "profctl"
SANITIZER = os.environ.get("PROFD_SANITIZER", "")
