"""A real API server judges the manifests. No controller or kubelet runs, so no pod starts."""

import copy
import json
import os

from common import DEPLOY, attempt, need, run, same, until

TOKEN = "made-up-token"
ETCD = "http://127.0.0.1:2379"


class Cluster:
    def __init__(self, site):
        self.command = ["kubectl", "--server=https://127.0.0.1:6443", f"--token={TOKEN}",
                        f"--certificate-authority={site.folder}/apiserver.crt", "-n", "runsbx"]

    def attempt(self, *words, **options):
        return attempt(*self.command, *words, **options)

    def run(self, *words, **options):
        return run(*self.command, *words, **options)

    def get(self, kinds):
        return json.loads(self.run("get", kinds, "-o", "json"))["items"]

    def pods(self):
        """As the controllers would make them, from the templates that the server has stored."""
        for workload in self.get("statefulsets,deployments,daemonsets,jobs"):
            pod = workload["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
            pod["metadata"]["name"] = workload["metadata"]["name"]
            for claim in workload["spec"].get("volumeClaimTemplates", []):
                name = claim["metadata"]["name"]
                pod["spec"]["volumes"].append(
                    {"name": name, "persistentVolumeClaim": {"claimName": name}})
            yield pod


def start(site):
    need("kube-apiserver", "kubectl", "etcd",
         remedy="tools/deps/kubernetes DIR installs them, for KUBERNETES_BIN=DIR/bin")
    run("openssl", "genrsa", "-out", "accounts.key", "2048", cwd=site.folder)
    (site.folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    etcd = site.start("etcd", "etcd", "--data-dir=etcd", f"--listen-client-urls={ETCD}",
                      f"--advertise-client-urls={ETCD}", "--unsafe-no-fsync")
    # Privileged pods are allowed at all, so that it is Pod Security which refuses one.
    server = site.start(
        "kube-apiserver", "kube-apiserver", f"--etcd-servers={ETCD}", "--allow-privileged",
        "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--cert-dir={site.folder}",
        "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.1.0.0/24",
        "--token-auth-file=tokens", "--authorization-mode=RBAC", "--service-account-issuer=test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key")
    cluster = Cluster(site)
    until(lambda: os.path.exists(site.folder / "apiserver.crt"), etcd, server)
    until(lambda: cluster.attempt("get", "--raw=/readyz").returncode == 0, etcd, server)
    # The level's warnings about workloads count, and so does a field that is not known.
    cluster.run("apply", "-k", DEPLOY, "--validate=strict", "--warnings-as-errors")
    cluster.run("create", "serviceaccount", "default")
    return cluster


def test_pods_are_admitted(cluster):
    for pod in cluster.pods():
        cluster.run("create", "-f", "-", "--warnings-as-errors", input=json.dumps(pod))
    admitted = cluster.get("pods")
    same([pod["metadata"]["name"] for pod in admitted], ["router", "runsbx"])
    # A service account's token would have been added by now, as a projected volume.
    assert not any("projected" in volume for pod in admitted for volume in pod["spec"]["volumes"])


def test_controls_are_refused(cluster):
    """`baseline` would admit the second, so this shows the level too."""
    for pod in cluster.pods():
        for change, complaint in [({"privileged": True, "allowPrivilegeEscalation": True},
                                   "privileged ("), ({"runAsUser": 0}, "runAsUser=0")]:
            control = copy.deepcopy(pod)
            control["metadata"]["name"] = "control"
            control["spec"]["containers"][0]["securityContext"] |= change
            result = cluster.attempt("create", "-f", "-", input=json.dumps(control))
            assert result.returncode != 0, f"{change} was admitted"
            assert 'violates PodSecurity "restricted:latest"' in result.stderr, result.stderr
            assert complaint in result.stderr, result.stderr


def test_selectors_find_their_pods(cluster):
    labels = [pod["metadata"]["labels"] for pod in cluster.pods()]
    for service in cluster.get("services"):
        assert service["spec"]["selector"] in labels, service["metadata"]["name"]
    for policy in cluster.get("networkpolicies"):
        assert policy["spec"]["podSelector"].get("matchLabels") in [None, *labels]
