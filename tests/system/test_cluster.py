"""Ray is a stand-in here: nothing is started, and nothing is connected to."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from vrcpi_torch import UsageError
from vrcpi_torch.system import cluster


class RayError(Exception): ...


class AuthenticationError(RayError, ConnectionError): ...


@pytest.fixture
def ray(monkeypatch):
    errors = SimpleNamespace(RayError=RayError, AuthenticationError=AuthenticationError)
    ray = Mock(__spec__=ModuleSpec("ray", None), exceptions=errors, is_initialized=lambda: False)
    monkeypatch.setitem(sys.modules, "ray", ray)
    return ray


@pytest.mark.parametrize(("given", "used"), [("", "auto"), ("ray://head:10001",) * 2])
def test_the_address_is_rays_own(ray, monkeypatch, given, used):
    monkeypatch.setenv("RAY_ADDRESS", given)
    cluster.connect()
    assert ray.init.call_args.args == (used,)


def test_no_cluster_is_ever_started(ray, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(UsageError, match="ray start --head"):
        cluster.connect()
    ray.init.assert_not_called()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (AuthenticationError("Token\nmismatch"), "refuses access: Token mismatch$"),
        (ConnectionError("Failed to connect"), "'head:6379': Failed to connect. .* ray://HOST"),
        (ValueError("Invalid address format"), "Invalid address format"),
        (RuntimeError("Version mismatch:\n    Ray: 2.0"), "Version mismatch: Ray: 2.0"),
    ],
)
def test_a_failure_to_connect_gives_its_true_cause(ray, monkeypatch, error, message):
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    ray.init.side_effect = error
    with pytest.raises(UsageError, match=message):
        cluster.connect()
