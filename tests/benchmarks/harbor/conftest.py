"""Both kinds of sandbox, with what task folders need."""

import pytest

from sealrun.sandbox.bubblewrap.store.archives import import_archive
from sealrun.sandbox.bubblewrap.store.folder import Store
from sealrun.sandbox.payloads import tools_recipe
from support.engines import needs_root


@pytest.fixture(scope="session")
def bubblewraps_images(backend, base_image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bubblewrap")
    with (archive := folder / "base.tar").open("wb") as file:
        backend.images.export([base_image, backend.images.build(tools_recipe())], file)
    import_archive(Store(folder / "images"), archive)
    return folder / "images"


@pytest.fixture(params=["docker", pytest.param("bubblewrap", marks=needs_root)])
def sandbox(request, monkeypatch):
    if request.param == "bubblewrap":
        monkeypatch.setenv("SEALRUN_IMAGE_DIR", str(request.getfixturevalue("bubblewraps_images")))
    return request.param
