"""The Containerfile, under Podman, on a base from debootstrap. The host lends its libraries."""

from pathlib import Path

from roots import NAME, VERSION, WORK, fresh, from_build_scripts, host, mirrors


def podman_in(folder):
    engines = Path(host("tests/e2e/engines/install").strip())
    (folder / "containers.conf").write_text(
        f'[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\ntmp_dir="{folder}/tmp"\n'
        f'conmon_path=["{engines}/usr/bin/conmon"]\n'
        f'[network]\nnetwork_config_dir="{folder}/networks"\n'
    )
    (folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    # Its mounts, and what it keeps in /run, end with each command.
    private = 'mount -t tmpfs run /run && mount -t tmpfs lib /var/lib && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", private, "sh"]
    command += ["env", f"CONTAINERS_CONF={folder}/containers.conf", engines / "usr/bin/podman"]
    command += ["--root", folder / "data", "--runroot", "/run/storage"]
    command += ["--runtime", engines / "usr/sbin/runc", "--storage-driver", "overlay"]
    trust = f"--signature-policy={folder}/policy.json"
    return lambda verb, *arguments: host(*command, verb, trust, *arguments)


def test_the_containerfile_writes_the_packages(base, release):
    folder = fresh(WORK / "podman")
    podman = podman_in(folder)
    host("tar", "-cf", folder / "base.tar", "-C", base, ".")
    podman("import", folder / "base.tar", "localhost/base")

    host("./build.sh")
    cache = from_build_scripts("echo $CACHE")
    main, security = mirrors()
    arguments = {"BASE": "localhost/base", "MIRROR": main, "SECURITY_MIRROR": security}
    arguments |= {"ARCHITECTURES": "x86_64", "ULTARI_BUILD_CACHE": cache}
    podman(
        *("build", "--pull-never", "--network=host", "--layers=false"),
        *("--ulimit=nofile=20000:20000", "--ulimit=nproc=4096:4096"),
        *(f"--build-arg={name}={value}" for name, value in arguments.items()),
        *(f"--volume={cache}:{cache}:O", f"--output=type=local,dest={folder}/out", release),
    )
    assert host("sha256sum", "-c", "SHA256SUMS", cwd=folder / "out").count("OK") == 5
    assert VERSION in host(folder / f"out/{NAME}-x86_64", "--version")
