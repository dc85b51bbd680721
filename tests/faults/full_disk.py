"""Run in a mount namespace of its own: loads a day onto a real disk with ever more room."""

import os
import subprocess
import sys
from pathlib import Path

from faults.lakes import define, deliver, files_in, rows_of, succeeded
from support import Site

KEYS = 2000


def results_in(site):
    return files_in(site.lake / "tables") + files_in(site.lake / "rejects")


def main(folder, mode, step):
    site, clean = (define(Site(folder / name), mode) for name in ("site", "clean"))
    site.lake.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", site.lake], check=True)
    for one in (site, clean):
        deliver(one, 1, keys=KEYS)
        succeeded(one.run())
        deliver(one, 2, keys=KEYS)
    succeeded(clean.run())
    old, ballast, disk = rows_of(site), site.lake / "ballast", os.statvfs(site.lake)
    ballast.write_bytes(bytes(disk.f_bavail * disk.f_frsize))
    made, entries, failures = results_in(site), files_in(site.lake / "ledger"), 0
    while (result := site.run()).exit_code:
        assert result.exit_code == 4 and "No space left" in result.feeds[0].error, result.to_json()
        assert rows_of(site) in (old, rows_of(clean))
        assert files_in(site.lake / ".work") == list(site.lake.rglob("*.tmp")) == []
        if files_in(site.lake / "ledger") == entries:
            assert results_in(site) == made
        failures += 1
        os.truncate(ballast, ballast.stat().st_size - step)
    assert rows_of(site) == rows_of(clean)
    ballast.unlink()
    succeeded(site.project.verify())
    print(failures)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
