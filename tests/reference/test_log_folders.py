"""A move between log folders leaves one whole log, wherever a crash cuts it off."""

import asyncio
import shutil
from itertools import count

import pytest

from tiercheck.errors import UsageError
from tiercheck_reference.adapters.disk import LocalDisk
from tiercheck_reference.adapters.log_folders import SpreadDisk

FILES = {"0.log": b"first", "7.log": b"second"}


class Crash(BaseException):
    pass


def disk_with_a_log(folder):
    roots = [folder / "a", folder / "b"]
    for root in roots:
        root.mkdir(parents=True)
    disk = SpreadDisk(roots)
    disk.make_folder("t-0")
    for name, data in FILES.items():
        disk.write(f"t-0/{name}", data)
    return disk, roots


def test_a_crash_at_any_step_of_a_move_leaves_the_log_in_one_folder(tmp_path, monkeypatch):
    sound, places = LocalDisk.sync_folder, set()
    for step in count():
        (disk, roots), calls = disk_with_a_log(tmp_path / f"{step}"), count()
        image = tmp_path / f"image-{step}"

        def sync_folder(self, folder, step=step, calls=calls, image=image):
            if next(calls) == step:
                shutil.copytree(tmp_path / f"{step}", image)  # as it is before any handler runs
                raise Crash
            sound(self, folder)

        with monkeypatch.context() as patch:
            patch.setattr(LocalDisk, "sync_folder", sync_folder)
            try:
                asyncio.run(disk.move("t-0", 1))
                break
            except Crash:
                pass
        restarted = SpreadDisk([image / root.name for root in roots])
        assert {name: restarted.read(f"t-0/{name}") for name in restarted.names("t-0")} == FILES
        (place,) = {file.relative_to(image).parent for file in image.rglob("*.log")}
        places.add(str(place))
    assert places == {"a/t-0", "b/t-0"}


def test_a_log_in_two_folders_is_refused(tmp_path):
    _, roots = disk_with_a_log(tmp_path)
    shutil.copytree(roots[0] / "t-0", roots[1] / "t-0")
    with pytest.raises(UsageError, match="t-0 is in both"):
        SpreadDisk(roots)
