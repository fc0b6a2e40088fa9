"""The machine's fault is never the study's."""

import pytest
import torch

from models.inference.predictors.trained import TrainedPredictor
from tests.support.films import NAME, film
from worker.errors import DeviceError
from worker.processes.workers.assembly import preload
from worker.routing.router import Router

ERRORS = [
    (RuntimeError("CUDA error: unspecified launch failure\nFor debugging consider"), "unspecified launch failure"),
    (torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered"), "uncorrectable ECC error"),
    (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "CUDNN_STATUS_EXECUTION_FAILED"),
    (RuntimeError(f"could not create a primitive for {NAME}"), "on a test picture too"),
    (FloatingPointError("the network's output is not finite"), "on a test picture too"),
]


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(("error", "said"), ERRORS)
def test_a_device_error_puts_the_jobs_back_and_ends_the_worker(make_site, monkeypatch, error, said):
    site = make_site()
    for _ in range(5):
        site.receive(film())
    with monkeypatch.context() as broken:
        broken.setattr(TrainedPredictor, "_infer", raising(error))
        for _ in range(5):  # More than would park a job that had killed its worker.
            site.pass_time()
            with pytest.raises(DeviceError, match=said):
                site.work()
            before = site.jobs()
            with pytest.raises(DeviceError):
                site.runner.run_next()
            assert site.jobs() == before
            site.restart()
    assert (site.statuses(), site.events("interrupted")) == (["queued"] * 5, [])
    assert said in site.jobs()[0]["reason"]
    assert said in site.command("status")[1]
    assert NAME not in str(site.events())
    site.pass_time()
    site.process()
    assert site.statuses() == ["done"] * 5


def test_a_device_error_gives_a_replay_no_verdict(make_site, monkeypatch):
    site = make_site()
    site.process(film())
    number = site.start_replay()
    with monkeypatch.context() as broken:
        broken.setattr(TrainedPredictor, "_infer", raising(ERRORS[0][0]))
        with pytest.raises(DeviceError):
            site.work()
    site.restart()
    site.pass_time()
    site.work()
    assert [row["verdict"] for row in site.replayed(number)] == ["identical"]


def test_a_model_that_does_not_load_holds_up_only_its_own_jobs(make_site, altered, readers):
    trial = {"name": "trial", "model": altered(mass=0.0), "destinations": []}
    site = make_site(routes=[trial, {"name": "live", "model": "chest"}])
    digest, load = readers(trial["model"]).bundle.digest, site.runner.cache.model
    site.runner.cache.model = lambda wanted: raising(KeyError("head"))() if wanted == digest else load(wanted)
    preload(site.runner, [bundle.digest for bundle in Router(site.settings.routes).needed_for(["chest"])])
    site.receive(film())
    for _ in range(5):
        site.pass_time()
        site.process()
    waiting, live = site.jobs()
    assert (waiting["status"], live["status"]) == ("queued", "done")
    assert f"the bundle {digest:.12} cannot be loaded: KeyError" in waiting["reason"]


def test_a_fall_back_to_the_cpu_beside_a_gpu_driver_is_logged(make_site, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("worker.inference.model_cache._NVIDIA_DRIVER", tmp_path)
    make_site(worker={"device": "cpu"})
    assert "run on the CPU" not in caplog.text
    make_site(worker={"device": "auto"})
    assert "run on the CPU" in caplog.text
