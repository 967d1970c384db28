"""Numba's cache, in a home that is shared between machines or cannot be written to."""

import os
import subprocess
import sys

import pytest

# The kernel's own functions take a while to compile, and this one goes the same way.
SCRIPT = """
import numba
from leadline.kernel import entry

def double(x):
    return 2 * x

print(entry._compile(double, "", (numba.int64,))(21))
"""
# The tests may run as root, who can write anywhere.
READ_ONLY = """
import errno, tempfile

def refuse(*args, **kwargs):
    raise OSError(errno.EROFS, "Read-only file system")

tempfile.TemporaryFile = refuse
"""
OVER_QUOTA = """
import errno, os

def refuse(*args, **kwargs):
    raise OSError(errno.EDQUOT, "Disk quota exceeded")

os.replace = refuse
"""


def run(folder, script, **environment):
    (folder / "script.py").write_text(script)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    words = [sys.executable, folder / "script.py"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout == "42\n", done.stderr
    return done.stderr


@pytest.mark.slow
def test_different_processors_share_no_file(tmp_path):
    assert run(tmp_path, SCRIPT) == run(tmp_path, SCRIPT, NUMBA_CPU_NAME="generic") == ""
    assert len(list(tmp_path.glob("cache/*/*double*.nbi"))) == 2


@pytest.mark.parametrize("fault", [READ_ONLY, OVER_QUOTA], ids=["read-only", "over quota"])
@pytest.mark.slow
def test_with_nowhere_to_cache_it_compiles_and_says_so(tmp_path, fault):
    assert "Set NUMBA_CACHE_DIR" in run(tmp_path, fault + SCRIPT)
