import pytest
from prefect.settings import (
    PREFECT_RESULTS_PERSIST_BY_DEFAULT,
    PREFECT_TASKS_DEFAULT_RETRIES,
    temporary_settings,
)


@pytest.fixture(params=[(False, 0), (True, 0), (False, 2), (True, 2)], ids=str)
def any_settings(request, in_prefect):
    persist, retries = request.param
    with temporary_settings(
        {PREFECT_RESULTS_PERSIST_BY_DEFAULT: persist, PREFECT_TASKS_DEFAULT_RETRIES: retries}
    ):
        yield
