"""The drivers on which a test marked `drivers` runs, and what each needs on the rig."""

import os

import pytest

from rig import engines, kube_images, layout, sanitized, vm

ENGINES = {
    "docker": engines.docker,
    "rootless-docker": engines.rootless_docker,
    "podman": engines.podman,
}
ON_A_CLUSTER = layout.CLUSTER.exists()
DRIVERS = ["kubernetes"] if ON_A_CLUSTER else ["bwrap", *ENGINES, "vm"]
ONLY_AS_USER = {"rootless-docker", "vm"}


def parameters(names):
    names = [name for name in names if name in DRIVERS]
    me_too = [name for name in names if os.geteuid() != 0 or name not in ONLY_AS_USER]
    return [pytest.param(n, marks=[] if n == "bwrap" else [pytest.mark.slow]) for n in me_too]


def is_about_a_driver(item):
    return item.path.name.startswith(("test_engines", "test_image", "test_vm"))


def driver_of(item):
    return item.callspec.params.get("driver") if hasattr(item, "callspec") else None


def is_for_a_cluster(item):
    return item.path.parent.name == "kubernetes" or driver_of(item) == "kubernetes"


def skip_what_needs_the_hosts_files(items):
    for item in items:
        if driver_of(item) == "kubernetes" and item.get_closest_marker("shares_files"):
            item.add_marker(pytest.mark.skip("about the host's files, of which a pod has none"))


def skip_what_needs_a_static_executable(items):
    """A sanitized one needs the host's libc, which no container or machine starts with."""
    if not sanitized.is_in_use():
        return
    for item in items:
        elsewhere = item.path.stem in ("test_engines", "test_image_vm", "test_vm")
        elsewhere |= is_for_a_cluster(item) or driver_of(item) not in (None, "bwrap")
        if elsewhere or item.get_closest_marker("static"):
            item.add_marker(pytest.mark.skip("needs a static executable"))


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def use(ultari, name, cluster=None):
    """Makes it the instance's default driver, and sets ultari.driver and ultari.engine."""
    ultari.driver = name
    if name in ENGINES:
        if obstacle := engines.obstacle():
            cannot_run(obstacle)
        ultari.engine = ENGINES[name]()
        ultari.driver = ultari.engine.driver
        engines.accept_unsigned_images(ultari.home)
        ultari.environment |= ultari.engine.environment
    if name == "vm":
        vm.set_kernel(ultari).ok()
    if cluster:
        ultari.cluster = cluster
        ultari.environment["KUBECONFIG"] = str(cluster.kubeconfig())
    if name == "kubernetes":
        ultari.configure(kubernetes_default_image=kube_images.HOST)
    if ultari.driver != "bwrap":
        ultari.configure(default_driver=ultari.driver)
