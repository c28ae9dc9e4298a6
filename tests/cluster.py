"""The one Dask cluster that all tests share: two worker processes on the loopback interface."""

import pytest


@pytest.fixture(scope="session")
def dask_cluster_client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Without an address here, the scheduler's health endpoint takes a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def dask_client(dask_cluster_client):
    """A client with both workers up, even if the last test killed one."""
    dask_cluster_client.wait_for_workers(2, timeout=120)
    return dask_cluster_client
