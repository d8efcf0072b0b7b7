"""A sandbox's folder goes, whatever was left in it."""

import os

import pytest

from sealrun.sandbox.folders import scratch_folder


@pytest.mark.parametrize(("name", "depth"), [("d", 3000), ("d" * 255, 40)], ids=["deep", "long"])
def test_a_locked_tree_of_any_depth_is_removed_and_no_link_is_followed(name, depth, tmp_path):
    (kept := tmp_path / "kept").touch()
    with scratch_folder() as folder:
        above = os.open(folder, os.O_RDONLY)
        for _ in range(depth):
            os.mkdir(name, dir_fd=above)
            os.symlink(tmp_path, "link", dir_fd=above)
            below = os.open(name, os.O_RDONLY, dir_fd=above)
            os.chmod(above, 0)
            os.close(above)
            above = below
        os.close(above)
    assert not folder.exists() and kept.exists()
