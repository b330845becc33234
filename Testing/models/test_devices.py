"""Choosing a device. The GPU here is a mock that computes on the CPU."""

import sys

import pytest
import torch

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.models import devices
from SlicerPrepAblation.models.devices import usable_device


@pytest.fixture(autouse=True)
def _mock_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_gpu_fault", devices._gpu_fault.__wrapped__)
    monkeypatch.setattr(devices, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(devices.metadata, "version", lambda _: "2.5.0+cu121")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, _: tensor)


def no_kernel(*_):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with...")


def test_a_gpu_that_computes_is_used_unless_the_cpu_is_asked_for():
    assert [usable_device(name) for name in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    with pytest.raises(InputError, match="not a device"):
        usable_device("gpu")


@pytest.mark.parametrize(("convolve", "cause"), [(no_kernel, "no kernel image"), (lambda *_: torch.zeros(1), "wrong")])
def test_a_gpu_that_is_available_and_fails_is_passed_over_by_auto_and_refused_by_name(monkeypatch, convolve, cause):
    monkeypatch.setattr(torch.nn.functional, "conv3d", convolve)
    with pytest.warns(InputWarning, match=f"{cause}.* the CPU is used"):
        assert usable_device("auto") == "cpu"
    with pytest.raises(InputError, match=f"{cause}.* --device cpu"):
        usable_device("cuda")


@pytest.mark.parametrize(("has_driver", "build"), [(False, "2.5.0+cu121"), (True, "2.5.0+cpu")])
def test_auto_does_not_import_torch_where_it_could_not_use_a_gpu(monkeypatch, has_driver, build):
    monkeypatch.setattr(devices, "_has_nvidia_driver", lambda: has_driver)
    monkeypatch.setattr(devices.metadata, "version", lambda _: build)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert usable_device("auto") == "cpu"


def test_without_torch_auto_is_the_cpu_and_cuda_says_what_to_type(monkeypatch):
    def not_installed(name):
        raise devices.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(devices.metadata, "version", not_installed)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert usable_device("auto") == "cpu"
    with pytest.raises(InputError, match=r"pip install .*research"):
        usable_device("cuda")
