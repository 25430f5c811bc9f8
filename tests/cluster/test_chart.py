"""The Helm chart: linted, checked against Kubernetes' schemas, and its containers' commands run."""

import subprocess
import tomllib

import httpx
import kubernetes_validate
import pytest
import tomli_w
import yaml

from support.checkout import CHECKOUT
from support.gateway import config_for
from support.installs import from_conda_forge
from support.process import tollway
from tollway import __version__

CHART = CHECKOUT / "chart"
MODELS = '[models.m]\nroutes = [{ upstream = "u" }]\ncontext_window = 8192\n'
CONFIG = f'{MODELS}[storage]\nurl = "s3://bucket/tollway"\n'
SANDBOX = '[tools.code_interpreter]\nsandbox = "bubblewrap"\n'
LEAST = {"image": {"repository": "tollway"}, "config": CONFIG}
MOST = {
    "image": {"repository": "tollway", "tag": "1.10"},
    "imagePullSecrets": [{"name": "pull"}],
    "config": f'{MODELS}[storage]\nurl = "/files"\n[server]\ndrain_seconds = 300\n',
    "secret": "1234",
    "upstreamKeysSecret": "keys",
    "storageClaim": "shared",
    "serviceAccountName": "gateway",
    "workers": 4,
    "service": {"type": "LoadBalancer", "port": 80, "annotations": {"a": "b"}},
    "podAnnotations": {"c": "d"},
    "podLabels": {"e": "f", "app.kubernetes.io/component": "mine"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}],
    "podSecurityContext": {"runAsUser": None, "fsGroup": None},
}


def helm(*arguments, values):
    command = [from_conda_forge("kubernetes-helm=4") / "helm", *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def rendered(values, release="tollway"):
    result = helm("template", release, values=values)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}


def pod(objects, kind):
    return objects[kind]["spec"]["template"]


@pytest.mark.parametrize(("values", "release"), [(LEAST, "tollway"), (MOST, "r" * 53)])
def test_it_passes_the_lint_and_the_schemas_of_the_oldest_and_newest_kubernetes(values, release):
    lint = helm("lint", "--strict", values=values)
    assert lint.returncode == 0, lint.stdout
    objects = rendered(values, release)
    assert objects.keys() == {"ConfigMap", "Deployment", "Job", "PodDisruptionBudget", "Service"}
    for each in objects.values():
        assert len(each["metadata"]["name"]) <= 63
        for version in ("1.25", "1.37"):
            kubernetes_validate.validate(each, version, strict=True)

    selector = objects["Service"]["spec"]["selector"].items()
    assert selector <= pod(objects, "Deployment")["metadata"]["labels"].items()
    assert not selector <= pod(objects, "Job")["metadata"]["labels"].items()
    server = pod(objects, "Deployment")["spec"]
    mounts = server["containers"][0]["volumeMounts"]
    assert [each["name"] for each in mounts] == [each["name"] for each in server["volumes"]]
    drain = tomllib.loads(values["config"]).get("server", {}).get("drain_seconds", 30)
    assert server["terminationGracePeriodSeconds"] > drain + 15


def test_only_the_servers_are_loosened_for_a_sandbox_and_only_if_asked():
    objects = rendered(LEAST | {"config": CONFIG + SANDBOX, "allowSandbox": True})
    kubernetes_validate.validate(objects["Deployment"], "1.37", strict=True)
    server = pod(objects, "Deployment")["spec"]
    assert (server["hostUsers"], server["containers"][0]["securityContext"]["procMount"]) == (
        False,
        "Unmasked",
    )
    assert "Unconfined" not in str([objects["Job"], rendered(LEAST)])


def test_its_version_is_the_program_s():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    assert pod(rendered(LEAST), "Job")["spec"]["containers"][0]["image"] == f"tollway:{__version__}"


def test_a_config_arrives_as_it_was_saved():
    text = f'{CONFIG}[site]\nname = "{{{{ .Release }}}} <é> \\"x\\""\n\n'.replace("\n", "\r\n")
    assert rendered(LEAST | {"config": f"\ufeff{text}"})["ConfigMap"]["data"] == {"tollway.toml": text}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "image.repository"),
        ({"config": ""}, "no models"),
        ({"config": "[models"}, "config: toml"),
        ({"config": MODELS}, "would be lost with their pod"),
        ({"config": MOST["config"]}, "needs storageClaim"),
        ({"config": CONFIG + SANDBOX}, "needs allowSandbox"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_values_that_would_not_work_or_would_lose_data_are_refused(values, cause):
    result = helm("template", values=LEAST | values)
    assert result.returncode and cause in result.stderr


def test_the_job_migrates_and_the_server_answers_its_probes(pooled, launch, upstream, tmp_path):
    config = config_for(upstream) | {"storage": {"url": str(tmp_path / "files")}}
    objects = rendered(LEAST | {"config": tomli_w.dumps(config), "storageClaim": "shared"})
    [job], [server] = (pod(objects, kind)["spec"]["containers"] for kind in ("Job", "Deployment"))
    secrets = {each["name"]: pooled for each in job["env"] if "valueFrom" in each}
    assert "Applied m001_ledger" in tollway(*job["args"], data=tmp_path / "job", **secrets).stdout

    (tmp_path / "tollway.toml").write_text(objects["ConfigMap"]["data"]["tollway.toml"])
    values = {each["name"]: each["value"] for each in server["env"] if "value" in each}
    values = {name: value.replace("/config", str(tmp_path)) for name, value in values.items()}
    assert server["args"][0] == "serve"
    replica = launch(None, *server["args"][1:], "--host", "127.0.0.1", **values)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert httpx.get(replica.url + server[probe]["httpGet"]["path"]).status_code == 200
    assert replica.customer().ask().status_code == 200
