"""One node with a real kubelet, API server and etcd. It has no scheduler, controllers or pod network."""

import atexit
import functools
import json
import shutil
import subprocess
from pathlib import Path

from . import host, podman
from .jobhook import PROGRAM

STATE = Path("/run/kube")
ENV = {"PATH": f"{host.STAGE}/kubernetes:{host.PATH}", "KUBECONFIG": f"{STATE}/config", "HOME": str(STATE)}
IMAGE = "localhost/busybox:1"
NODE = "127.0.0.1"
SIDECAR_STOPPED = 143
CONTAINERD = f"""version = 2
root = "{host.WORK}/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "{host.WORK}/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = {str(host.SYSTEMD).lower()}
"""
# A kubelet writes these for the whole machine, unless they already read as it wants. protectKernelDefaults
# makes it stop rather than write one that is missing here.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def kubectl(*arguments, **options):
    return host.ROOT.run("kubectl", *arguments, env=ENV, **options)


def start(*command):
    with open(STATE / f"{command[0]}.log", "w") as log:
        daemon = host.ROOT.spawn(*command, env=ENV, stdout=log, stderr=subprocess.STDOUT)
    atexit.register(daemon.kill)

    def wait_until_it_answers(*probe):
        def answers():
            assert daemon.poll() is None, host.read(STATE / f"{command[0]}.log")[-3000:]
            return host.ROOT.run(*probe, env=ENV, status=None).returncode == 0

        host.wait_for(answers, command[0], 6 * host.PATIENCE)

    return wait_until_it_answers


def start_api_server():
    etcd = "http://127.0.0.1:2379"
    urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    start("etcd", f"--data-dir={STATE}/etcd", *urls, "--listen-peer-urls=http://127.0.0.1:2380")
    shutil.copy(host.STAGE / "kubernetes/key", STATE)
    (STATE / "tokens").write_text("test,admin,admin,system:masters\n")
    cluster = {"server": f"https://{NODE}:6443", "certificate-authority": f"{STATE}/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (STATE / "config").write_text(json.dumps(config))
    options = f"""--etcd-servers={etcd} --bind-address={NODE} --advertise-address={NODE} --cert-dir={STATE}
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
        --token-auth-file={STATE}/tokens
        --service-account-issuer=test --service-account-key-file={STATE}/key --allow-privileged
        --service-account-signing-key-file={STATE}/key --disable-admission-plugins=ServiceAccount"""
    return start("kube-apiserver", *options.split())


def start_containerd():
    Path("/etc/containerd").mkdir(exist_ok=True)
    Path("/etc/containerd/config.toml").write_text(CONTAINERD)
    host.ROOT.run(PROGRAM, "install", "containerd")
    start("containerd")("ctr", "version")
    root = host.WORK / "image"
    shutil.copytree(host.rootfs(host.ROOT), root, symlinks=True)
    shutil.copytree(host.STAGE / "prefix", root / "opt/jobhook", symlinks=True)
    podman.set_up(host.ROOT)
    script = f"""tar -C {root} -c . | podman import -q --change 'CMD ["/bin/sleep", "9999"]' - {IMAGE}
        podman save -q {IMAGE} | ctr -n k8s.io images import -"""
    host.ROOT.run("sh", "-ec", script, timeout=3 * host.PATIENCE)


def start_kubelet():
    for name, value in SYSCTLS.items():
        (stand_in := STATE / name.replace("/", ".")).write_text(f"{value}\n")
        host.ROOT.run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": NODE,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "systemd" if host.SYSTEMD else "cgroupfs",
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": int(host.read("/proc/self/oom_score_adj")),
        "failSwapOn": False,
        "resolvConf": "",
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": f"{STATE}/plugins",
    }
    (STATE / "kubelet.json").write_text(json.dumps(config))
    options = [
        f"--config={STATE}/kubelet.json",
        f"--kubeconfig={STATE}/config",
        f"--hostname-override={NODE}",
    ]
    start("kubelet", *options)("kubectl", "get", "node", NODE)


@functools.cache
def start_cluster():
    STATE.mkdir()
    host.WORK.mkdir(exist_ok=True)
    if not host.SYSTEMD:
        assert Path("/run/sandbox").exists()
        host.ROOT.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/var/lib")
    wait_for_api_server = start_api_server()
    start_containerd()
    wait_for_api_server("kubectl", "get", "namespace", "default")
    start_kubelet()


def container(name, script, **more):
    return {"name": name, "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script]} | more


class Pod:
    def __init__(self, name, keys, containers, **spec):
        self.name = name
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1} | spec
        spec |= {"nodeName": NODE, "hostNetwork": True, "containers": containers}
        metadata = {"name": name, "annotations": {f"io.jobhook.{key}": value for key, value in keys.items()}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        kubectl("create", "--validate=false", "-f", "-", input=json.dumps(pod))

    def status(self):
        return json.loads(kubectl("get", "pod", self.name, "-o", "json").stdout)["status"]

    def wait_for(self, *phases):
        def reached():
            status = self.status()
            for each in status.get("initContainerStatuses", []):
                if each["state"].get("terminated", {}).get("exitCode") not in (None, 0, SIDECAR_STOPPED):
                    raise AssertionError((each, kubectl("logs", self.name, each["name"], status=None)))
            return status["phase"] in phases and status

        return host.wait_for(reached, f"{self.name} to reach {phases}", 3 * host.PATIENCE)

    def wait_for_text(self, text):
        host.wait_for(lambda: text in json.dumps(self.status()), f"{text} in the status", 3 * host.PATIENCE)

    def delete(self):
        kubectl("delete", "pod", self.name, "--ignore-not-found", timeout=3 * host.PATIENCE)
