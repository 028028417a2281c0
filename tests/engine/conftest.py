import pytest
from engine import reference


@pytest.fixture(params=reference.CACHES)
def each_cache(request):
    with reference.using_cache(request.param):
        yield request.param
