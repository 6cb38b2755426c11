import signal

import pytest
from images import Images


def pytest_addoption(parser):
    parser.addoption("--from-source", action="store_true", help="compile a release build in the Dockerfile")
    parser.addoption("--keep-images", action="store_true", help="keep the images, so the next run is quicker")


def pytest_configure():
    # So that the fixtures clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def images(pytestconfig):
    images = Images(pytestconfig.option.from_source)
    yield images
    if not pytestconfig.option.keep_images:
        images.remove()
